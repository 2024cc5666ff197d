cubind_library(cubind_toolkit cubind_worker spdlog::spdlog)
