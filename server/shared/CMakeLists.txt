cubind_library(cubind_shared cubind_store OpenSSL::SSL PkgConfig::HIREDIS)
# Only the headers: http_client.cc loads libcurl when a shared cache needs it.
target_include_directories(cubind_shared SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
