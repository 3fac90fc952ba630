# How every file is compiled and linked for Windows 10 and later.
set(SONO_MPI OFF)
set(CMAKE_SHARED_LIBRARY_PREFIX "")
set(CMAKE_SHARED_MODULE_PREFIX "")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include_directories(BEFORE ${SONO_OS_FOLDER}/windows/include)
add_compile_definitions(_WIN32_WINNT=0x0A00 __USE_MINGW_ANSI_STDIO=0)
add_compile_options(
  "SHELL:-include ${SONO_OS_FOLDER}/windows/include/libc.h"
  # GCC aligns this stack to 16 bytes only, and yet spills AVX registers with aligned moves.
  -Wa,-muse-unaligned-vector-move
  # GCC takes the formats for those of msvcrt.dll, which has no %zu, and knows no visibility here.
  -Wno-format -Wno-attributes)
add_link_options(LINKER:--stack,8388608 LINKER:--no-insert-timestamp)

find_library(SONO_UCRT_MATH ucrt_math REQUIRED)
find_library(SONO_ICONV iconv REQUIRED)
set(SONO_SYSTEM_LIBRARIES ${SONO_UCRT_MATH} ${SONO_ICONV})
string(APPEND CMAKE_C_STANDARD_LIBRARIES " -lbcrypt -liphlpapi -lwinmm -lws2_32")
