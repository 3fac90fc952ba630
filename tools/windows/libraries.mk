# Makes the libraries that the Windows build needs, in the current folder: bin/, include/ and lib/.
# conda-forge has the large ones ready built, except for HDF5. The rest are compiled as static libraries.
HERE := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
TOOLCHAIN := $(abspath $(HERE)../../cmake/windows)
CC = x86_64-w64-mingw32-gcc-win32 -specs=$(TOOLCHAIN)/ucrt.specs -O2 -w -DNDEBUG -I$(CURDIR)/include
CMAKE = cmake -G Ninja -Wno-dev --toolchain $(TOOLCHAIN)/toolchain.cmake -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_PREFIX_PATH=$(CURDIR) -DCMAKE_INSTALL_PREFIX=$(CURDIR) -DBUILD_SHARED_LIBS=OFF \
    -DBUILD_TESTING=OFF -DZLIB_LIBRARY=$(CURDIR)/lib/libz.dll.a -DZLIB_INCLUDE_DIR=$(CURDIR)/include

CONDA = conda/Library
DLLS = charset comerr64 freetype gssapi64 iconv k5sprt64 krb5_64 libpng16 libsodium libzmq-mt-4_3_5 lz4 \
    msvcp140 openblas vcruntime140 vcruntime140_1 zlib zstd
COMPILED = hdf5 matio blosc cjson civetweb cmocka csv minizip nifti2

# $(call describe,PACKAGE,LIBRARIES) writes a file for pkg-config.
describe = printf 'Name: %s\nDescription:\nVersion: 0\nCflags: -I%s/include\nLibs: -L%s/lib %s\n' \
    $(1) $(CURDIR) $(CURDIR) '$(2)' >lib/pkgconfig/$(1).pc

# $(call archive,FLAGS AND SOURCES) compiles them, in a folder of source/, into the target.
archive = rm -rf objects/$(@F) && mkdir -p objects/$(@F) && cd objects/$(@F) && \
    $(CC) -c $(subst source/,$(CURDIR)/source/,$(1)) && x86_64-w64-mingw32-ar rcs $(CURDIR)/$@ *.o

ready: $(COMPILED:%=lib/lib%.a) lib/libucrt_math.a bin/kissfft.dll
	$(call describe,libcjson,-lcjson)
	$(call describe,hdf5,-lhdf5 -lz -lshlwapi)
	$(call describe,blosc,-lblosc -llz4 -lzstd -lz)
	$(call describe,matio,-lmatio -lz)
	$(call describe,minizip,-lminizip -lz)
	$(call describe,zlib,-lz)
	$(call describe,libpng,-lpng)
	$(call describe,freetype2,-lfreetype)
	$(call describe,libzmq,-lzmq)
	$(call describe,cmocka,-lcmocka)
	rm -rf apt objects source
	touch $@

# The linker takes a DLL in place of its import library. conda-forge's FreeType comes without
# headers, and the system's fit, since FreeType keeps its binary interface.
fetched:
	$(HERE)fetch.sh
	mkdir -p bin include/cjson lib/pkgconfig
	cp $(DLLS:%=$(CONDA)/bin/%.dll) bin
	cd $(CONDA)/include && cp iconv.h lz4*.h png*.h zconf.h zlib.h zmq.h zstd*.h $(CURDIR)/include
	cp -r /usr/include/freetype2/* include
	for pair in freetype:freetype iconv:iconv lz4:lz4 png:libpng16 z:zlib zmq:libzmq-mt-4_3_5 zstd:zstd; do \
	    ln -sf ../bin/$${pair#*:}.dll lib/lib$${pair%:*}.dll.a; done
	touch $@

# Its build runs small Windows programs, and wants a sys/wait.h that it does not use. It only handles
# the files' structure, so -O1 is enough. Two thirds of its time would go on the vector intrinsics
# that windows.h includes, so their headers are marked as read.
NO_INTRINSICS = -D_X86INTRIN_H_INCLUDED -D_EMMINTRIN_H_INCLUDED
lib/libhdf5.a: fetched
	mkdir -p objects/hdf5/src/sys && touch objects/hdf5/src/sys/wait.h
	cd objects/hdf5 && CFLAGS='$(NO_INTRINSICS)' $(CMAKE) ../../source/hdf5 \
	    -DCMAKE_CROSSCOMPILING_EMULATOR=$(HERE)wine.sh \
	    '-DCMAKE_C_FLAGS_RELEASE=-O1 -DNDEBUG' -DHDF5_DISABLE_COMPILER_WARNINGS=ON \
	    -DHDF5_ENABLE_Z_LIB_SUPPORT=ON -DHDF5_USE_FILE_LOCKING=OFF -DDEFAULT_API_VERSION=v18 \
	    $(patsubst %,-DHDF5_BUILD_%=OFF,CPP_LIB EXAMPLES HL_LIB TOOLS UTILS) >../../objects-hdf5.log
	cmake --build objects/hdf5 --target hdf5-static >>objects-hdf5.log
	cp source/hdf5/src/*.h objects/hdf5/src/H5pubconf.h include
	cp objects/hdf5/bin/libhdf5.a $@

lib/libmatio.a: fetched
	sed -i s/Windows.h/windows.h/ source/libmatio/src/io.c
	$(CMAKE) -S source/libmatio -B objects/matio -DMATIO_SHARED=OFF -DMATIO_MAT73=OFF \
	    '-DCMAKE_C_FLAGS_RELEASE=-O1 -DNDEBUG' \
	    -DCMAKE_CXX_COMPILER_WORKS=ON -DMATIO_WITH_HDF5=OFF -DMATIO_BUILD_TESTING=OFF >objects-matio.log
	cmake --build objects/matio --target matio >>objects-matio.log
	cp source/libmatio/src/matio.h objects/matio/src/matio_pubconf.h include
	cp objects/matio/libmatio.a $@

lib/libblosc.a: fetched
	cp source/c-blosc/blosc/blosc.h source/c-blosc/blosc/blosc-export.h include
	$(call archive,-DHAVE_LZ4 -DHAVE_ZLIB -DHAVE_ZSTD -DSHUFFLE_SSE2_ENABLED -mxsave \
	    $(patsubst %,source/c-blosc/blosc/%.c,blosc blosclz fastcopy shuffle *-generic *-sse2))

lib/libcjson.a: fetched
	sed 's/^#define CJSON_EXPORT_SYMBOLS/#define CJSON_HIDE_SYMBOLS/' source/cjson/cJSON.h >include/cJSON.h
	cp include/cJSON.h include/cjson
	$(call archive,-DCJSON_HIDE_SYMBOLS -DENABLE_LOCALES source/cjson/cJSON.c)

lib/libcivetweb.a: fetched
	cp source/civetweb/include/civetweb.h include
	$(call archive,-DUSE_WEBSOCKET -DUSE_IPV6 -DNO_SSL -DNO_CGI -DMUST_IMPLEMENT_CLOCK_GETTIME \
	    -Isource/civetweb/include source/civetweb/src/civetweb.c)

lib/libcmocka.a: fetched
	cp source/cmocka/include/cmocka.h include
	$(call archive,-DHAVE_SIGNAL_H -DHAVE_INTTYPES_H -DHAVE_MALLOC_H -DHAVE_SNPRINTF -DHAVE_VSNPRINTF \
	    -Isource/cmocka/include source/cmocka/src/cmocka.c)

lib/libcsv.a: fetched
	cp source/libcsv/csv.h include
	$(call archive,source/libcsv/libcsv.c)

lib/libminizip.a: fetched
	cp source/zlib/contrib/minizip/ioapi.h source/zlib/contrib/minizip/unzip.h include
	$(call archive,source/zlib/contrib/minizip/ioapi.c source/zlib/contrib/minizip/unzip.c)

lib/libnifti2.a: fetched
	cp source/nifticlib/nifti2/nifti*.h source/nifticlib/znzlib/*.h include
	$(call archive,-O1 source/nifticlib/nifti2/nifti2_io.c source/nifticlib/znzlib/znzlib.c)

bin/kissfft.dll: fetched
	$(CC) -O3 -shared -s source/kissfft/kiss_fft.c -o $@

# MinGW's own mathematical functions use the x87 unit, and are several times slower than the system's.
MATH = acos acosh asin asinh atan atan2 cbrt ceil cos cosh erf erfc exp exp2 expm1 floor fma fmax fmin fmod \
    log log10 log1p log2 nearbyint pow remainder rint round sin sinh sqrt tan tanh trunc
lib/libucrt_math.a: fetched
	printf '%s\n' EXPORTS $(MATH) $(MATH:%=%f) >math.def
	x86_64-w64-mingw32-dlltool --dllname api-ms-win-crt-math-l1-1-0.dll --input-def math.def --output-lib $@
