cubind_library(engines_nvrtc_prefix spdlog::spdlog)
