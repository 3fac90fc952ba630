"""Only base/os calls the operating system, so that a port to another one changes nothing else."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, SONOPIPE

FOLDERS = ["analysis", "base", "bindings", "formats", "include", "kernels", "library", "model"]
FOLDERS += ["pipeline", "producer", "render", "stages", "tools"]

# Standard C and C++, what MinGW adds to them, and the libraries that we use.
PORTABLE_HEADER = re.compile(
    r"""(assert|complex|ctype|errno|fenv|float|inttypes|limits|math|setjmp|std\w+|string|time)\.h
    | [a-z_]+
    | (getopt|immintrin|pthread|semaphore|strings)\.h
    | (blosc|civetweb|csv|ft2build|hdf5|iconv|matio|mex|mpi|nifti2_io|png|unzip)\.h
    | (zlib|zmq|(cjson/)?cJSON)\.h
    | (cu\w+|nvtx3/\w+|gpu/mxGPUArray|sonopipe\w*)\.h""",
    re.X,
)

# What the C library may supply outside base/os: memory, text, streams and threads. Mathematics is
# in a library of its own.
PORTABLE_SYMBOL = re.compile(
    r"""(m|c|re)alloc | free | qsort | bsearch | l*abs | getenv | _Exit | abort | erand48
    | mem\w+ | str\w+ | stpcpy | bcmp | is(alnum|alpha|digit|space|print) | to(lower|upper)
    | v?(f|s|sn|as)?printf | (isoc\d+_)?(s?scanf|strto\w+) | f?put[sc] | putchar | f?getc | fgets
    | f(open|close|read|write|flush|error|eof|seek|tell|memopen) | f(un)?lockfile | perror
    | std(in|out|err)
    | _?setjmp | longjmp | (diff)?time | clock
    | ldexpf? | frexpf? | modff? | copysignf? | scalbnf?
    | getopt_long | opt(arg|ind|err|opt) | iconv\w*
    | pthread_(create|join|self|equal|once|atfork|(mutex|rwlock)_\w+)
    | pthread_cond_(init|destroy|wait|signal|broadcast)
    | sem_(init|destroy|wait|post)
    | errno_location | ctype_\w+ | assert_fail | stack_chk_fail | cxa_atexit""",
    re.X,
)


def is_ruled(path):
    parts = path.relative_to(ROOT).parts if path.is_relative_to(ROOT) else ("",)
    return parts[0] in FOLDERS and parts[:2] != ("base", "os")


def system_headers(path):
    names = re.findall(r"^\s*#\s*include <(.+)>", path.read_text(), re.M)
    return [name for name in names if not PORTABLE_HEADER.fullmatch(name)]


def sources(folder):
    return [p for p in (ROOT / folder).rglob("*") if p.suffix in (".c", ".h", ".cu", ".cuh")]


def test_system_headers_are_included_only_in_base_os():
    assert "unistd.h" in system_headers(ROOT / "base/os/file.c")
    ruled = [p for folder in FOLDERS for p in sources(folder) if is_ruled(p)]
    assert len(ruled) > 300
    assert {str(p): names for p in ruled if (names := system_headers(p))} == {}


def test_nothing_outside_base_os_asks_which_system_it_is_on():
    ruled = [p for folder in FOLDERS for p in sources(folder) if is_ruled(p)]
    asks = re.compile(r"_WIN(32|64)|__MINGW|__linux__|base/os/windows/")
    assert asks.search((ROOT / "base/os/embed.h").read_text())
    assert [p for p in ruled if asks.search(p.read_text())] == []


def test_the_headers_of_base_os_bring_in_no_system_header():
    """Those of base/os/windows are for that folder alone."""
    headers = [p for p in (ROOT / "base/os").rglob("*.h") if "windows" not in p.parts[-3:]]
    assert headers
    assert {p.name: names for p in headers if (names := system_headers(p))} == {}


def symbols(option, *paths):
    """Pairs of a file and the name of a symbol in it."""
    words = ["nm", "--print-file-name", "--portability", *option.split(), *paths]
    for line in subprocess.check_output(words, text=True).splitlines():
        path, _, rest = line.partition(": ")
        yield path, re.match(r"[^@ ]+", rest)[0]


def objects():
    """Pairs of an object file that has been built and its C source."""
    for entry in json.loads((SONOPIPE.parent / "compile_commands.json").read_text()):
        name = re.search(r" -o (\S+)", entry["command"])[1]
        built = Path(entry["directory"], name)
        if entry["file"].endswith(".c") and built.exists():
            yield str(built), Path(entry["file"])


@pytest.mark.unsanitized
def test_only_the_objects_of_base_os_take_system_calls_from_the_c_library():
    if not (SONOPIPE.parent / "compile_commands.json").exists():
        pytest.skip("no build tree")
    libc = re.search(r"/\S+/libc\.so\S*", subprocess.check_output(["ldd", SONOPIPE], text=True))[0]
    in_libc = {name for _, name in symbols("--dynamic --defined-only", libc)}
    source_of = dict(objects())
    assert sum(map(is_ruled, source_of.values())) > 200
    calls = {
        (source_of[built], name)
        for built, name in symbols("--undefined-only", *source_of)
        if name in in_libc and not PORTABLE_SYMBOL.fullmatch(re.sub(r"^__|_chk$", "", name))
    }
    assert (ROOT / "base/os/file.c", "fsync") in calls
    # NVIDIA's NVTX is a library in headers, which makes these calls, and others on Windows.
    calls -= {(ROOT / "base/gpu.c", name) for name in ("dlopen", "dlsym", "dlclose", "sched_yield")}
    assert {(str(source), name) for source, name in calls if is_ruled(source)} == set()
