cmake_minimum_required(VERSION 3.22)
project(sonopipe VERSION 0.5.0 LANGUAGES C
        DESCRIPTION "Turns raw ultrasound channel data into images as fast as it arrives")

option(SONO_CUDA "Build the GPU paths if nvcc is found" ON)
option(SONO_MPI "Build the module for mpirun if MPI is found" ON)
option(SONO_WERROR "Treat warnings as errors" OFF)
option(SONO_FUZZ "Build for libFuzzer, with clang; see `make fuzz`" OFF)
set(SONO_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")
set(SONO_GPU_CODE "75;80;90a;100;120" CACHE STRING "GPU architectures to carry machine code for")
set(SONO_GPU_PTX "80" CACHE STRING "Architectures to carry PTX for, which later cards compile")
set(SONO_GPU_HOLD "" CACHE STRING "75 or 89: hold a Hopper card to that one's features and shared memory")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/system.cmake)
include(cmake/cuda.cmake)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)
pkg_check_modules(IO REQUIRED IMPORTED_TARGET hdf5 blosc matio minizip zlib libpng freetype2 libzmq)
find_path(SONO_NIFTI_INCLUDE nifti2_io.h PATH_SUFFIXES nifti REQUIRED)
find_library(SONO_NIFTI nifti2 REQUIRED)
find_library(SONO_CSV csv REQUIRED)
find_file(SONO_FONT DejaVuSans.ttf PATHS /usr/share/fonts REQUIRED
          PATH_SUFFIXES truetype/dejavu dejavu dejavu-sans-fonts TTF)

string(COMPARE EQUAL "${CMAKE_SYSTEM_PROCESSOR}" x86_64 SONO_X86)
if(SONO_FUZZ)
  set(SONO_X86 0)
endif()
include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE SONO_VERSION="${PROJECT_VERSION}" SONO_X86=${SONO_X86}
                        SONO_HAVE_CUDA=${SONO_HAVE_CUDA})
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-fno-math-errno>"
                    "$<$<AND:$<COMPILE_LANGUAGE:C>,$<BOOL:${SONO_WERROR}>>:-Werror>")
include(cmake/sanitize.cmake)

# The sources in some folders and below them. A file named *_avx2.c or *_avx512.c is built for that level.
function(sono_sources out)
  set(sources)
  foreach(folder ${ARGN})
    file(GLOB_RECURSE found CONFIGURE_DEPENDS ${folder}/*.c ${folder}/*.cu)
    list(APPEND sources ${found})
  endforeach()
  sono_for_this_system(sources)
  if(NOT SONO_HAVE_CUDA)
    list(FILTER sources EXCLUDE REGEX "\\.cu$|/base/cuda/(driver|kernels|pieces|runtime)\\.c$")
  endif()
  if(NOT SONO_X86)
    list(FILTER sources EXCLUDE REGEX "_avx(2|512)\\.c$")
  endif()
  foreach(source ${sources})
    if(source MATCHES "_avx2\\.c$")
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -march=x86-64-v3)
    elseif(source MATCHES "_avx512\\.c$")
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -march=x86-64-v4
                   -mprefer-vector-width=512)
    endif()
  endforeach()
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# Without this GCC keeps branches in the loops of the eikonal solver and of delay tables, and does
# not vectorise them.
set_property(SOURCE kernels/eikonal/cpu/eikonal_portable.c kernels/eikonal/cpu/eikonal_avx2.c
                    kernels/das/cpu/das_portable.c kernels/das/cpu/das_avx2.c
             APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)

# The core needs no HDF5, matio, ZeroMQ or shared libstdc++, so it can load inside MATLAB.
set(io_stages stages/io stages/sinks stages/sources/acquire stages/sources/replay)
sono_sources(io_sources formats render ${io_stages})
list(APPEND io_sources ${PROJECT_SOURCE_DIR}/analysis/measure/saved.c
     ${PROJECT_SOURCE_DIR}/analysis/focus/map_writer.c)
sono_sources(core_sources base model kernels pipeline stages analysis)
list(REMOVE_ITEM core_sources ${io_sources})
list(FILTER core_sources EXCLUDE REGEX "/base/os/(windows/)?program/") # No library may do these things.
if(WIN32 AND SONO_HAVE_CUDA)
  sono_compile_cuda(sono_core core_sources)
endif()
add_library(sono_core STATIC ${core_sources})
target_link_libraries(sono_core PUBLIC PkgConfig::CJSON ${SONO_SYSTEM_LIBRARIES})
if(SONO_HAVE_CUDA)
  target_link_libraries(sono_core PUBLIC ${SONO_CUDA_LIBRARIES})
endif()

list(FILTER io_sources EXCLUDE REGEX "/containers/hdf5/") # That folder is a program of its own.
add_library(sono_io STATIC ${io_sources})
target_compile_definitions(sono_io PRIVATE SONO_FONT="${SONO_FONT}")
target_include_directories(sono_io SYSTEM PRIVATE ${SONO_NIFTI_INCLUDE})
target_link_libraries(sono_io PUBLIC sono_core PkgConfig::IO ${SONO_NIFTI} ${SONO_CSV})

include(cmake/hdf5_program.cmake)
include(cmake/library.cmake)
include(cmake/programs.cmake)
include(cmake/viewer.cmake)
include(cmake/stand_in.cmake)
if(WIN32)
  include(bindings/mex/mex.cmake)
  include(cmake/windows/package.cmake)
  return()
endif()
include(cmake/faults.cmake)
include(cmake/fuzz.cmake)
include(bindings/mex/mex.cmake)
include(bindings/python/python.cmake)
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
