# make install and make deb. An installed tree may be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sonopipe)
install(TARGETS sonopipe sonopipe_producer)
if(TARGET sonopipe_mpi)
  install(TARGETS sonopipe_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/sonopipe)
endif()
install(TARGETS libsonopipe libsonopipe_core EXPORT sonopipe)
install(EXPORT sonopipe NAMESPACE sonopipe:: FILE sonopipeConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(sonopipeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/sonopipeConfigVersion.cmake DESTINATION ${package_folder})
install(FILES include/sonopipe.h include/sonopipe_operator.h include/sonopipe_plugin.h
        producer/sonopipe_producer.h TYPE INCLUDE)

file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name sonopipe sonopipe_core)
  file(CONFIGURE OUTPUT ${name}.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@headers@

Name: @name@
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -Wl,-rpath,${libdir} -l@name@
]])
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY configs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/sonopipe
        FILES_MATCHING REGEX "\\.(json|c|cu|m|py)$" PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The sonopipe project")
set(CPACK_PACKAGE_DESCRIPTION "A command, a C library and their headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "liblapack3 | liblapack.so.3, libkissfft-float131") # loaded by name
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "hdf5-filter-plugin-blosc-serial, ffmpeg")
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/package.cmake)
set(CPACK_STRIP_FILES ON)
include(CPack)
