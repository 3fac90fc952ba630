# The GPU on Windows. The device code is taken from the Linux build in SONO_LINUX_BUILD, and only
# each .cu file's host code is compiled again. If that build has no CUDA, neither has this one.
set(SONO_LINUX_BUILD "" CACHE PATH "A finished build for Linux, whose device code is used")
if(SONO_LINUX_BUILD)
  load_cache(${SONO_LINUX_BUILD} READ_WITH_PREFIX linux_ SONO_CUDA_HEADERS SONO_CUDA_MAJOR)
endif()
if(NOT SONO_CUDA OR NOT linux_SONO_CUDA_HEADERS)
  message(STATUS "Building without CUDA")
  return()
endif()

set(SONO_HAVE_CUDA 1)
find_program(SONO_CLANG clang++ REQUIRED)
find_program(SONO_PYTHON python3 REQUIRED PATHS /usr/bin)
list(GET linux_SONO_CUDA_HEADERS 0 SONO_CUDA_INCLUDE)
include_directories(SYSTEM ${SONO_CUDA_INCLUDE})

# clang finds neither MinGW's C++ headers nor its C++ runtime, which guards static variables.
string(REPLACE gcc g++ cxx ${CMAKE_C_COMPILER})
execute_process(COMMAND ${cxx} -print-file-name=libsupc++.a OUTPUT_VARIABLE SONO_CUDA_LIBRARIES
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
get_filename_component(gcc_folder ${SONO_CUDA_LIBRARIES} DIRECTORY)
list(GET CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES -1 c_headers)

set(SONO_HOST_HALF_COMPILER
    ${SONO_CLANG} --target=x86_64-w64-mingw32 -x cuda --cuda-host-only -std=c++17 -O2 -w
    -fno-exceptions -ffp-contract=off -nocudainc -nocudalib -nostdlibinc
    -Xclang -fcuda-allow-variadic-functions
    -Xclang -target-sdk-version=11.5 # Any from 9.2 on makes it launch by cudaLaunchKernel.
    -D__CUDACC_VER_MAJOR__=${linux_SONO_CUDA_MAJOR} -D_UCRT -D__MSVCRT_VERSION__=0xE00 -DNDEBUG
    -I${PROJECT_SOURCE_DIR} -I${SONO_OS_FOLDER}/windows/cuda
    -isystem${SONO_CUDA_INCLUDE} -isystem${SONO_CUDA_INCLUDE}/cccl
    -isystem${gcc_folder}/include/c++ -isystem${gcc_folder}/include/c++/x86_64-w64-mingw32
    -idirafter${c_headers})

# Replaces the .cu files in a target's list of sources by their objects.
function(sono_compile_cuda target list)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/host_half.py)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  list(TRANSFORM definitions PREPEND -D)
  set(sources ${${list}})
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  list(FILTER ${list} EXCLUDE REGEX "\\.cu$")
  foreach(source ${sources})
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
    set(linux_object ${SONO_LINUX_BUILD}/CMakeFiles/${target}.dir/${name}.o)
    set(object ${PROJECT_BINARY_DIR}/cuda/${name}.obj)
    add_custom_command(
      OUTPUT ${object} COMMENT "Building the host code of ${name}" VERBATIM
      DEPENDS ${source} ${linux_object} ${script} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fatbin.py
              ${SONO_OS_FOLDER}/windows/cuda/prelude.h
      COMMAND ${SONO_PYTHON} -B ${script} ${source} ${linux_object} ${object} ${CMAKE_NM}
              ${SONO_HOST_HALF_COMPILER} ${definitions})
    list(APPEND ${list} ${object})
  endforeach()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()
