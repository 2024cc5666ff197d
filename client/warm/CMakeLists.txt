cubind_library(cubind_warm cubind_session simdjson::simdjson)
