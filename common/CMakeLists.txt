cubind_library(cubind_common cubind_proto OpenSSL::Crypto Threads::Threads absl::cleanup
               absl::flat_hash_map absl::flat_hash_set absl::statusor absl::str_format
               absl::strings PkgConfig::ZSTD ${CMAKE_DL_LIBS})
target_compile_definitions(cubind_common PUBLIC CUBIND_VERSION="${PROJECT_VERSION}")

add_subdirectory(image)
add_subdirectory(flags)
add_subdirectory(plan)

# std_headers/ is compiled in, as one `{"name", R"(content)"},` for each file.
file(GLOB std_headers CONFIGURE_DEPENDS std_headers/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${std_headers})
set(table "")
foreach(path IN LISTS std_headers)
  cmake_path(GET path FILENAME name)
  file(READ "${path}" content)
  string(APPEND table "{\"${name}\", R\"header(${content})header\"},\n")
endforeach()
file(CONFIGURE OUTPUT std_headers.inc CONTENT "@table@" @ONLY)
set_source_files_properties(std_headers.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}")
