cubind_library(server_store common_base_net common_base_flags absl::time nlohmann_json::nlohmann_json
               PkgConfig::HIREDIS)
# Only the headers: http_client.cc loads libcurl when a shared cache needs it.
target_include_directories(server_store_remote SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
