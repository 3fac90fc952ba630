# SONO_SANITIZE.
if(NOT SONO_SANITIZE)
  return()
endif()

# With -O3 and -g the vector kernels take ten times as long to compile. GCC warns falsely about
# instrumented code, so warnings are left to the other builds.
set(flags -O1 -g1 -Wno-error -fsanitize=${SONO_SANITIZE} -fno-sanitize-recover=all)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${flags}>")
add_link_options(-fsanitize=${SONO_SANITIZE})

# The references and the kernels' tests would take most of TSan's time. Only those that start
# threads are instrumented.
if(SONO_SANITIZE STREQUAL thread)
  file(GLOB plain_loops kernels/*/ref/*.c tests/kernels/*.c)
  foreach(source ${plain_loops})
    file(STRINGS ${source} threaded REGEX "sono_threads_for|pthread_create")
    if(NOT threaded)
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=thread -O2)
    endif()
  endforeach()
endif()
