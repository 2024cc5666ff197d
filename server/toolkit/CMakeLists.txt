cubind_library(cubind_toolkit cubind_prefix spdlog::spdlog)
