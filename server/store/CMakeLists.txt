cubind_library(cubind_store cubind_common PkgConfig::ZSTD spdlog::spdlog)
