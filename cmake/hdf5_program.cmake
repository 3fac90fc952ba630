# The program in which HDF5 reads files (formats/containers/hdf5_process.h). It is held in sono_io
# as data, so there is nothing more to install or to find.
if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${PROGRAM} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
  file(WRITE ${SOURCE} "#include <stddef.h>
const unsigned char sono_hdf5_program[] = {${bytes}};
const size_t sono_hdf5_program_bytes = sizeof sono_hdf5_program;
")
  return()
endif()

pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5)
sono_sources(hdf5_sources formats/containers/hdf5)
# The library has these files too, and clang-tidy misreads va_list in a file that it parses twice.
add_library(sono_hdf5_base OBJECT base/error.c base/os/file.c formats/containers/hdf5_error.c)
set_target_properties(sono_hdf5_base PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(sono_hdf5_base PkgConfig::HDF5)
add_executable(sono_hdf5 ${hdf5_sources} base/os/program/parent.c)
target_link_libraries(sono_hdf5 sono_hdf5_base PkgConfig::HDF5)
# It handles its own crashes. It is kept small, since `ulimit -f` also limits a file in memory.
foreach(target sono_hdf5 sono_hdf5_base)
  target_compile_options(${target} PRIVATE -Os -ffunction-sections -fno-sanitize=all)
endforeach()
target_link_options(sono_hdf5 PRIVATE -s LINKER:--gc-sections -fno-sanitize=all)

set(hdf5_program_source ${CMAKE_CURRENT_BINARY_DIR}/hdf5_program.c)
add_custom_command(OUTPUT ${hdf5_program_source} DEPENDS sono_hdf5 ${CMAKE_CURRENT_LIST_FILE}
                   COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:sono_hdf5>
                           -DSOURCE=${hdf5_program_source} -P ${CMAKE_CURRENT_LIST_FILE})
target_sources(sono_io PRIVATE ${hdf5_program_source})
