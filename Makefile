# make demo    install what is missing, build, and draw demo.png
# make test    the same, and run the tests
# make check   the quick loop: no CUDA, and only the C, stage and pipeline tests
# make build   only build: build/sonopipe
# make wheel   a manylinux wheel with every library in it, in dist/
# make windows a zip file and a wheel for Windows, in build-windows/; make test-windows
# make docs    the manual as a searchable site, in build-docs/
# make reference   write the manual's generated pages again, after a change to a help text
# make install PREFIX=/usr/local; make deb
#
# CMAKE_FLAGS=-DSONO_CUDA=OFF builds without CUDA; docs/internals/architecture.md has the other switches.
BUILD ?= build
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
PYTHON = .venv/bin/python
# Containers often set this. Each of pytest's workers would then compile every test again.
unexport PYTHONDONTWRITEBYTECODE

N_CORES := $(shell nproc)
# Many tests wait for another process, so there are more workers than cores.
N_WORKERS ?= $(shell echo $$(($(N_CORES) + 1)))

# Each C program's output is printed in one piece.
run_c_tests = ls $(1)/c-tests/* | \
    xargs -P $(N_CORES) -n 1 sh -c 'text=$$("$$0" 2>&1); status=$$?; echo "$$text"; exit $$status'
run_python_tests = SONOPIPE=$(1)/sonopipe OPENBLAS_NUM_THREADS=1 $(PYTHON) -m pytest -q \
    -n $(N_WORKERS) --dist loadgroup $(PYTEST_FLAGS)
# Takes the files on its input, and prints only findings.
run_tidy = xargs -P $(N_CORES) -n 1 sh -c \
    'text=$$(clang-tidy --quiet $(1) "$$0" 2>&1) || { echo "$$text"; exit 1; }'

.PHONY: demo test check build docs reference install deb wheel windows-libraries windows \
    test-windows lint lint-windows sanitize sanitize-address sanitize-thread build-address \
    build-thread build-fuzz fuzz faults held clean
.NOTPARALLEL:

demo:
	tools/setup.sh build
	$(MAKE) build
	$(BUILD)/sonopipe run configs/demo.json --overwrite --set 'png.path=../demo.png'
	@echo "Open demo.png. For a moving phantom in your browser, with live controls, run"
	@echo "    $(BUILD)/sonopipe run configs/phantom.json --view"
	@echo "and open the address that it prints."

build:
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)
	cmake --build $(BUILD)

docs: .venv/ready
	$(PYTHON) -m mkdocs build
	@echo "Open build-docs/index.html. Its search needs a server: $(PYTHON) -m mkdocs serve"

reference: build
	python3 tools/docs/reference.py $(BUILD)/sonopipe

install: build
	cmake --install $(BUILD) --prefix $(PREFIX)

deb:
	tools/setup.sh build package
	$(MAKE) build
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)

wheel: .venv/ready
	$(MAKE) build
	$(PYTHON) bindings/python/wheel/make_wheel.py $(BUILD) dist

# The libraries take minutes, so they are kept outside the tree until their recipe changes.
WINDOWS_RECIPE = $(addprefix tools/windows/,conda.txt debian.txt fetch.sh libraries.mk) cmake/windows/ucrt.specs
WINDOWS_LIBRARIES ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sonopipe/windows-$(shell \
    cat $(WINDOWS_RECIPE) | sha256sum | cut -c 1-12)

windows-libraries:
	tools/setup.sh build windows
	mkdir -p $(WINDOWS_LIBRARIES)
	$(MAKE) -s -j $(N_CORES) -C $(WINDOWS_LIBRARIES) -f $(CURDIR)/tools/windows/libraries.mk

# It takes its GPU code from the Linux build.
windows: .venv/ready windows-libraries build
	grep -qs 'PREFIX_PATH.*=$(WINDOWS_LIBRARIES)$$' build-windows/CMakeCache.txt || rm -rf build-windows
	cmake -S . -B build-windows -G Ninja --toolchain cmake/windows/toolchain.cmake \
	    -DCMAKE_PREFIX_PATH=$(WINDOWS_LIBRARIES) -DSONO_LINUX_BUILD=$(abspath $(BUILD)) $(CMAKE_FLAGS)
	cmake --build build-windows
	$(PYTHON) tools/windows/package.py build-windows

# Under Wine, against the Linux build.
test-windows: windows
	cmake --build $(BUILD) --target tests
	cmake --build build-windows --target tests
	SONOPIPE_WINDOWS=build-windows $(call run_python_tests,$(BUILD)) -rs tests/windows

# clang does not read GCC's specs, so it is given their definitions. A handle is an integer in a
# pointer.
WINDOWS_SOURCES = 'base/os/windows/*.c' 'tests/windows/*.c'
lint-windows: windows
	tools/setup.sh lint
	git ls-files $(WINDOWS_SOURCES) | $(call run_tidy,-p build-windows --extra-arg=-D_UCRT \
	    --extra-arg=-D__MSVCRT_VERSION__=0xE00 --extra-arg=-Qunused-arguments \
	    --checks=-performance-no-int-to-ptr)

test: .venv/ready
	$(MAKE) demo
	cmake --build $(BUILD) --target tests
	$(call run_c_tests,$(BUILD))
	$(call run_python_tests,$(BUILD)) -rs

check: .venv/ready
	cmake -S . -B build-check -G Ninja -DSONO_CUDA=OFF $(CMAKE_FLAGS)
	cmake --build build-check --target all tests
	$(call run_c_tests,build-check)
	$(call run_python_tests,build-check) tests/stages tests/pipeline

.venv/ready: requirements-dev.txt
	tools/setup.sh build test package
	python3 -m venv .venv
	$(PYTHON) -m pip install -q -r requirements-dev.txt
	touch $@

# The tests again, without CUDA, under ASan with UBSan and under TSan. ONE_IN=4 runs a quarter of
# each file's Python tests, and C_ONE_IN=4 a quarter of the beamformers' scenes.
ONE_IN ?= 1
C_ONE_IN ?= 1
sanitize: sanitize-address sanitize-thread
build-address: SANITIZERS = address,undefined
build-thread: SANITIZERS = thread
build-address build-thread:
	cmake -S . -B $@ -G Ninja -DSONO_CUDA=OFF -DSONO_SANITIZE=$(SANITIZERS) $(CMAKE_FLAGS)
	cmake --build $@ --target all tests

sanitize-address sanitize-thread: sanitize-%: .venv/ready build-%
	export SONOPIPE_ONE_IN=$(C_ONE_IN); $(call run_c_tests,build-$*)
	$(call run_python_tests,build-$*) -m 'not unsanitized' --one-in $(ONE_IN)

# On a Hopper card held to the features and shared memory of sm_89, or with HOLD=75 of sm_75: the
# beamformers' tests, and the sweep.
HOLD ?= 89
held:
	cmake -S . -B build-held -G Ninja -DSONO_GPU_HOLD=$(HOLD) $(CMAKE_FLAGS)
	cmake --build build-held --target sonopipe test_das test_das_random
	build-held/c-tests/test_das
	build-held/c-tests/test_das_random
	build-held/sonopipe bench --device cuda --sweep 40 --seed 1

# Every call stack of tests/faults with every fault, where `make test` draws a few.
faults: .venv/ready
	$(MAKE) build
	cmake --build $(BUILD) --target sonopipe_faulty
	SONOPIPE=$(BUILD)/sonopipe SONOPIPE_FAULTS=stacks $(PYTHON) -m pytest -qs --timeout 0 tests/faults

# Each parser under libFuzzer, briefly. FUZZ_FLAGS='--seconds 600 config uff' runs some for longer.
fuzz: .venv/ready build-fuzz
	$(PYTHON) -m tests.fuzz $(FUZZ_FLAGS)

build-fuzz:
	tools/setup.sh fuzz
	cmake -S . -B build-fuzz -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=None \
	    -DSONO_CUDA=OFF -DSONO_FUZZ=ON $(CMAKE_FLAGS)
	cmake --build build-fuzz --target fuzz

lint: .venv/ready
	tools/setup.sh lint
	$(MAKE) build
	git ls-files '*.c' '*.h' '*.cu' '*.cuh' | xargs clang-format --dry-run -Werror
	git ls-files '*.c' $(WINDOWS_SOURCES:%=:!%) | $(call run_tidy,-p $(BUILD))
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	git ls-files '*.py' ':!tests' | xargs $(PYTHON) -m mypy

clean:
	rm -rf build build-* dist demo.png
