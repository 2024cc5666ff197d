# Tests in *_threads_test.cc are a program of their own, which is all that ThreadSanitizer builds.
file(GLOB thread_sources CONFIGURE_DEPENDS *_threads_test.cc)
file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
list(REMOVE_ITEM sources ${thread_sources})

function(cubind_unit_tests name)
  add_executable(${name} ${ARGN})
  # Optimising GoogleTest's macros takes longer than running them ever will.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE common_base GTest::gmock_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit TIMEOUT 120)
endfunction()

cubind_unit_tests(cubind-unit-tests ${sources})
target_link_libraries(cubind-unit-tests PRIVATE common_cuda_image common_plan server_compile
                      engines_plan)
target_link_libraries(cubind-unit-tests PRIVATE client_cache server_compile_explain tests_fuzz
                      engines_nvrtc_shortcuts client_session client_warm)
target_compile_definitions(cubind-unit-tests
                           PRIVATE CUBIND_IMAGE_SAMPLES="${PROJECT_SOURCE_DIR}/tests/samples/images")

cubind_unit_tests(cubind-thread-tests ${thread_sources})
target_link_libraries(cubind-thread-tests PRIVATE server_ahead engines_plan engines_shortcuts)
target_compile_definitions(cubind-thread-tests
                           PRIVATE CUBIND_SAMPLES="${PROJECT_SOURCE_DIR}/tests/samples")
if(NOT CUBIND_SANITIZE)
  add_dependencies(cubind-thread-tests cubind-worker)
endif()
