cubind_library(cubind_warm cubind_session nlohmann_json::nlohmann_json simdjson::simdjson)
