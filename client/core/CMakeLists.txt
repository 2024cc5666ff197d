cubind_library(cubind_session cubind_common PkgConfig::NGHTTP2 nlohmann_json::nlohmann_json)
