# Makes bin/ a folder whose programs run, and says what the zip holds.
file(GLOB dlls ${CMAKE_PREFIX_PATH}/bin/*.dll)
file(COPY ${dlls} DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

install(TARGETS sonopipe sono_hdf5 libsonopipe libsonopipe_core sonopipe_producer)
install(FILES ${dlls} TYPE BIN)
install(FILES include/sonopipe.h include/sonopipe_operator.h include/sonopipe_plugin.h
        producer/sonopipe_producer.h TYPE INCLUDE)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION .)
install(DIRECTORY docs configs examples DESTINATION . PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${CMAKE_PREFIX_PATH}/licenses DESTINATION .)
