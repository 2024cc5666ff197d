pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)
cubind_library(cubind_image cubind_common PkgConfig::LZ4 PkgConfig::ZSTD)
