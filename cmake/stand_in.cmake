# A stand-in for NVIDIA's driver, in a folder where only its tests look.
if(SONO_HAVE_CUDA AND TARGET tests)
  add_library(stand_in_driver MODULE EXCLUDE_FROM_ALL tests/driver/stand_in.c)
  set_target_properties(stand_in_driver PROPERTIES PREFIX "" SUFFIX "" LIBRARY_OUTPUT_DIRECTORY stand-in
                        OUTPUT_NAME $<IF:$<BOOL:${WIN32}>,nvcuda.dll,libcuda.so.1>)
  target_link_libraries(stand_in_driver $<TARGET_NAME_IF_EXISTS:CUDA::toolkit>)
  add_dependencies(tests stand_in_driver)
endif()
