cubind_library(cubind_store cubind_common spdlog::spdlog)
