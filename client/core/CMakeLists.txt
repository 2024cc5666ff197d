cubind_library(cubind_session cubind_common cubind_plan PkgConfig::NGHTTP2 nlohmann_json::nlohmann_json)
