cubind_library(common_cuda_image PkgConfig::ZSTD)
