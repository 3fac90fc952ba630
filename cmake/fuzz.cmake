# The fuzzers, as one program. With SONO_FUZZ off they are only there for clang-tidy.
sono_sources(fuzz_sources tests/fuzz)
if(NOT SONO_FUZZ)
  add_library(fuzz OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
  target_link_libraries(fuzz sono_io)
  return()
endif()

set(viewer_parts refracted_delays cut_channels frame cut_image cut_plain plane reply tap_message)
list(TRANSFORM viewer_parts REPLACE ".+" "tools/viewer/\\0.c")
add_executable(fuzz ${fuzz_sources} ${viewer_parts})
target_link_libraries(fuzz sono_io sonopipe_producer)
# See tests/fuzz/scratch.c.
foreach(name sono_stage_resolve sono_host_free_bytes shm_open shm_unlink zmq_bind zmq_connect)
  target_link_options(fuzz PRIVATE LINKER:--wrap=${name})
endforeach()
target_link_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined)

foreach(target sono_core sono_io sonopipe_producer fuzz)
  target_compile_options(${target} PRIVATE -O1 -gline-tables-only -fno-sanitize-recover=all
                         -fsanitize=fuzzer-no-link,address,undefined)
endforeach()
# The kernels' loops read no input's structure, and would take most of the build's time.
file(GLOB loops kernels/*/cpu/*_portable.c)
set_property(SOURCE ${loops} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all -g0)
