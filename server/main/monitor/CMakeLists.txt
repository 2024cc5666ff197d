cubind_library(common_base_net common_plan absl::time spdlog::spdlog ${PROMETHEUS_CORE}
               PkgConfig::LIBEVENT)
