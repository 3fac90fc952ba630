# What a wheel carries beside the Python files: the library, the command and its MPI module.
if(SKBUILD)
  set_target_properties(libsonopipe sonopipe PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS libsonopipe LIBRARY DESTINATION sonopipe COMPONENT python NAMELINK_SKIP)
  install(TARGETS sonopipe RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  if(TARGET sonopipe_mpi)
    install(TARGETS sonopipe_mpi LIBRARY DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  endif()
endif()
