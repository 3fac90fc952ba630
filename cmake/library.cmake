# The public libraries: libsonopipe, and libsonopipe_core with no files or sockets.
file(GLOB library_sources CONFIGURE_DEPENDS library/*.c)
add_library(sono_library OBJECT ${library_sources})
target_link_libraries(sono_library PRIVATE PkgConfig::CJSON)

function(sono_shared_library target name inner builtin)
  add_library(${target} SHARED $<TARGET_OBJECTS:sono_library> library/builtin/${builtin}.c)
  target_link_libraries(${target} PRIVATE ${inner})
  set(exports ${PROJECT_SOURCE_DIR}/library/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  # It is never unloaded: plugins and the CUDA runtime cannot be, and a host such as MATLAB tries.
  if(NOT WIN32)
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  endif()
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:include>)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${name} SOVERSION 0
                                             LINK_DEPENDS ${exports} LINKER_LANGUAGE C)
endfunction()

sono_shared_library(libsonopipe sonopipe sono_io io)
sono_shared_library(libsonopipe_core sonopipe_core sono_core core)

# A stage that is written against the public header can be built in as it is.
target_include_directories(sono_core PRIVATE include)
target_compile_definitions(sono_core PRIVATE SONO_BUILT_IN)
