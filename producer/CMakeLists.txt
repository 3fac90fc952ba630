# The scanner's side of acquire. It needs ZeroMQ and nothing else, and builds without the rest:
#   cmake -S producer -B build-producer && cmake --build build-producer
cmake_minimum_required(VERSION 3.22)
project(sonopipe_producer LANGUAGES C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)

# What it takes from base/os is compiled in.
include(../cmake/system.cmake)
sono_system_sources(system_sources clock.c file.c memory.c process.c)
set_property(GLOBAL PROPERTY SONO_PRODUCER_SYSTEM_SOURCES ${system_sources})

# On Windows it is a DLL, which any compiler can link.
if(WIN32)
  set(BUILD_SHARED_LIBS ON)
endif()
add_library(sonopipe_producer producer.c ring_link.c socket_link.c ${system_sources})
set_target_properties(sonopipe_producer PROPERTIES C_STANDARD 11 POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(sonopipe_producer PRIVATE _GNU_SOURCE)
target_include_directories(sonopipe_producer PRIVATE .. INTERFACE .)
target_link_libraries(sonopipe_producer PRIVATE PkgConfig::ZMQ ${SONO_SYSTEM_LIBRARIES} PUBLIC m)
if(WIN32)
  target_link_options(sonopipe_producer PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
endif()
