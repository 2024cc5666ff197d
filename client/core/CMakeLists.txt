cubind_library(cubind_session cubind_common PkgConfig::NGHTTP2)
