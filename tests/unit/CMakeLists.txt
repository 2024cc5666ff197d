file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
add_executable(cubind-unit-tests ${sources})
target_link_libraries(cubind-unit-tests PRIVATE cubind_common GTest::gmock_main)
gtest_discover_tests(cubind-unit-tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit TIMEOUT 120)
