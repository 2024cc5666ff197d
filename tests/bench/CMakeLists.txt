add_executable(cubind-latency latency.cc)
target_link_libraries(cubind-latency PRIVATE cubind_client PkgConfig::GRPC absl::synchronization)
