cubind_library(OpenSSL::Crypto Threads::Threads absl::cleanup absl::cord absl::flat_hash_map absl::flat_hash_set
               absl::statusor absl::str_format absl::strings ${CMAKE_DL_LIBS})
target_include_directories(common_base SYSTEM PRIVATE "${UTFCPP_INCLUDE_DIR}")
target_compile_definitions(common_base PUBLIC CUBIND_VERSION="${PROJECT_VERSION}")

add_subdirectory(flags)
add_subdirectory(net)
