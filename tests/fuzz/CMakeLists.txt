# The unit tests run each target on its seeds. scripts/fuzz builds the libFuzzer program, with clang.
cubind_library(cubind_fuzz_targets cubind_image cubind_prefix cubind_warm cubind_cache)
target_compile_definitions(cubind_fuzz_targets PRIVATE CUBIND_SAMPLES="${PROJECT_SOURCE_DIR}/tests/samples")

add_executable(cubind-fuzz EXCLUDE_FROM_ALL main.cc)
target_link_libraries(cubind-fuzz PRIVATE cubind_fuzz_targets)
target_link_options(cubind-fuzz PRIVATE -fsanitize=fuzzer)
