# build/mex: the package +sonopipe, all that sonopipe.build needs, and Octave's MEX file.
set(mex_source ${CMAKE_CURRENT_LIST_DIR})
set(mex_folder ${PROJECT_BINARY_DIR}/mex)
set(mex_destination ${CMAKE_INSTALL_LIBDIR}/sonopipe/mex)
if(WIN32)
  set(mex_destination mex)
endif()

function(sono_mex_file source folder)
  get_filename_component(name ${source} NAME)
  configure_file(${source} ${mex_folder}/${folder}/${name} COPYONLY)
  install(FILES ${source} DESTINATION ${mex_destination}/${folder} COMPONENT matlab)
endfunction()

foreach(folder +sonopipe +sonopipe/+internal src)
  file(GLOB sources CONFIGURE_DEPENDS ${mex_source}/${folder}/*.[chm])
  foreach(source ${sources})
    sono_mex_file(${source} ${folder})
  endforeach()
endforeach()
sono_mex_file(${PROJECT_SOURCE_DIR}/include/sonopipe.h src)
sono_mex_file(${PROJECT_SOURCE_DIR}/include/sonopipe_operator.h src)
sono_mex_file(${PROJECT_SOURCE_DIR}/producer/sonopipe_producer.h src)
sono_mex_file(${PROJECT_SOURCE_DIR}/examples/feed_sonopipe.m .)
sono_mex_file(${PROJECT_SOURCE_DIR}/examples/feed_sonopipe_tagged.m .)

# There the MEX file links the producer's DLL, and MATLAB compiles it.
if(WIN32)
  return()
endif()

get_property(system_sources GLOBAL PROPERTY SONO_PRODUCER_SYSTEM_SOURCES)
add_library(sonopipe_ring STATIC producer/producer.c producer/ring_link.c ${system_sources})
target_compile_definitions(sonopipe_ring PRIVATE SONO_PRODUCER_RING_ONLY)
target_include_directories(sonopipe_ring INTERFACE producer)
target_link_libraries(sonopipe_ring PUBLIC rt m)
set_target_properties(sonopipe_ring PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${mex_folder}/src
                                               C_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
install(TARGETS sonopipe_ring ARCHIVE DESTINATION ${mex_destination}/src COMPONENT matlab)

find_program(SONO_MKOCTFILE mkoctfile)
if(SONO_MKOCTFILE)
  execute_process(COMMAND ${SONO_MKOCTFILE} -p OCTINCLUDEDIR OUTPUT_VARIABLE octave_headers
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(SONO_MKOCTFILE AND EXISTS "${octave_headers}/mex.h")
  # Octave supplies the mx calls when it loads the file, and its errors are C++ exceptions.
  sono_sources(mex_sources ${mex_source}/src)
  add_library(sonopipe_mex MODULE ${mex_sources})
  target_include_directories(sonopipe_mex SYSTEM PRIVATE ${octave_headers})
  target_compile_options(sonopipe_mex PRIVATE -fexceptions)
  target_link_libraries(sonopipe_mex PRIVATE libsonopipe_core sonopipe_ring)
  set_target_properties(
    sonopipe_mex PROPERTIES PREFIX "" SUFFIX .mex LIBRARY_OUTPUT_DIRECTORY ${mex_folder}
                            INSTALL_RPATH "$ORIGIN/..;$ORIGIN/../.." BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS sonopipe_mex LIBRARY DESTINATION ${mex_destination} COMPONENT matlab)
endif()
