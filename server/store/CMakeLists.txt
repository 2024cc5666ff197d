cubind_library(common_records spdlog::spdlog)
add_subdirectory(remote)
