# tests/integration/test_c_api.py runs it against a daemon.
add_executable(cubind-c-test c_api_test.c)
set_target_properties(cubind-c-test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(cubind-c-test PRIVATE -Wpedantic)
target_link_libraries(cubind-c-test PRIVATE cubind::cubind)
