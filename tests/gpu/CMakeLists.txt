# Run by test_loader.py.
file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
add_executable(cubind-gpu-tests fixture.cc ${sources})
target_include_directories(cubind-gpu-tests PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(cubind-gpu-tests PRIVATE cubind::cubind GTest::gmock_main)
