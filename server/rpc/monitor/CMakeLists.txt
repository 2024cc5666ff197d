cubind_library(common_base_net common_plan spdlog::spdlog ${PROMETHEUS_CORE} PkgConfig::LIBEVENT)
