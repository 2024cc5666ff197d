cubind_library(common_base_net proto PkgConfig::NGHTTP2)
