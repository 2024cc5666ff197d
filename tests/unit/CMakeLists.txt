file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
add_executable(cubind-unit-tests ${sources})
target_link_libraries(cubind-unit-tests PRIVATE cubind_common cubind_image cubind_plan GTest::gmock_main)
gtest_discover_tests(cubind-unit-tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit TIMEOUT 120)
target_compile_definitions(cubind-unit-tests
                           PRIVATE CUBIND_IMAGE_SAMPLES="${PROJECT_SOURCE_DIR}/tests/samples/images")
