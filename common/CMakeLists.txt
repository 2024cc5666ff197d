cubind_library(cubind_common cubind_proto OpenSSL::Crypto Threads::Threads absl::cleanup
               absl::flat_hash_map absl::flat_hash_set absl::statusor absl::str_format
               absl::strings PkgConfig::ZSTD ${CMAKE_DL_LIBS})
target_compile_definitions(cubind_common PUBLIC CUBIND_VERSION="${PROJECT_VERSION}")

add_subdirectory(image)
add_subdirectory(flags)
add_subdirectory(plan)
