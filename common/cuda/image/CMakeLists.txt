pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)
cubind_library(common_cuda PkgConfig::LZ4 PkgConfig::ZSTD)
