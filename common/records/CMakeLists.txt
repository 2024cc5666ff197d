cubind_library(common_base proto PkgConfig::ZSTD)
