cubind_library(cubind_monitor cubind_common spdlog::spdlog ${PROMETHEUS_CORE} PkgConfig::LIBEVENT)
