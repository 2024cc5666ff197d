cubind_library(cubind_rpc cubind_compile cubind_flags cubind_monitor cubind_proto_grpc absl::synchronization
               ${GRPC_REFLECTION})

add_executable(cubind main.cc)
target_link_libraries(cubind PRIVATE cubind_rpc)
add_dependencies(cubind cubind-worker)
