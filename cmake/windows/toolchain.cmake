# Cross-builds for 64-bit Windows with MinGW-w64. CMAKE_PREFIX_PATH is the folder of libraries that
# tools/windows/libraries.mk has made.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-win32)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)

# Debian's compiler is set up for msvcrt.dll. We need the Universal C Runtime, in which ZeroMQ
# sets errno.
set(CMAKE_C_FLAGS_INIT "-specs=${CMAKE_CURRENT_LIST_DIR}/ucrt.specs")

set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_PREFIX_PATH}/lib/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
