# The command's MPI module. It also builds without the rest, for a cluster's own MPI:
#   cmake -S tools/mpi -B build-mpi -DMPI_C_COMPILER=mpicc && cmake --build build-mpi
cmake_minimum_required(VERSION 3.22)
project(sonopipe_mpi LANGUAGES C)

if(PROJECT_IS_TOP_LEVEL)
  find_package(MPI 3.0 REQUIRED COMPONENTS C)
endif()

add_library(sonopipe_mpi MODULE module.c)
target_include_directories(sonopipe_mpi PRIVATE ../..)
target_link_libraries(sonopipe_mpi PRIVATE MPI::MPI_C)
set_target_properties(sonopipe_mpi PROPERTIES C_STANDARD 11 PREFIX "" INSTALL_RPATH_USE_LINK_PATH ON
                                              LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
