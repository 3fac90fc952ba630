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
sono_system_sources(system_sources file.c program/parent.c)
set(parent_source ${system_sources})
list(FILTER parent_source INCLUDE REGEX "/parent\\.c$")
list(REMOVE_ITEM system_sources ${parent_source})
add_library(sono_hdf5_base OBJECT base/error.c ${system_sources} formats/containers/hdf5_error.c)
set_target_properties(sono_hdf5_base PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(sono_hdf5_base PkgConfig::HDF5)
add_executable(sono_hdf5 ${hdf5_sources} ${parent_source})
target_link_libraries(sono_hdf5 sono_hdf5_base PkgConfig::HDF5)
# It handles its own crashes. It is kept small, since `ulimit -f` also limits a file in memory.
foreach(target sono_hdf5 sono_hdf5_base)
  target_compile_options(${target} PRIVATE -Os -ffunction-sections -fno-sanitize=all)
endforeach()
target_link_options(sono_hdf5 PRIVATE -s LINKER:--gc-sections -fno-sanitize=all)

# Windows starts programs only from files, so there it lies beside the library.
if(WIN32)
  sono_program(sono_hdf5)
  set_target_properties(sono_hdf5 PROPERTIES OUTPUT_NAME sonopipe-hdf5)
  target_link_libraries(sono_hdf5 ${SONO_SYSTEM_LIBRARIES})
  target_link_options(sono_hdf5 PRIVATE LINKER:--wrap=Wopen_utf8)
  file(CONFIGURE OUTPUT hdf5_program.c CONTENT [[
const unsigned char sono_hdf5_program[1];
const size_t sono_hdf5_program_bytes = 0;
]])
  target_sources(sono_io PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/hdf5_program.c)
  add_dependencies(sono_io sono_hdf5)
  return()
endif()

set(hdf5_program_source ${CMAKE_CURRENT_BINARY_DIR}/hdf5_program.c)
add_custom_command(OUTPUT ${hdf5_program_source} DEPENDS sono_hdf5 ${CMAKE_CURRENT_LIST_FILE}
                   COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:sono_hdf5>
                           -DSOURCE=${hdf5_program_source} -P ${CMAKE_CURRENT_LIST_FILE})
target_sources(sono_io PRIVATE ${hdf5_program_source})
