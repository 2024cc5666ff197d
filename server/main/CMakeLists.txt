cubind_library(server_rpc ${GRPC_REFLECTION})

add_executable(cubind main.cc)
target_link_libraries(cubind PRIVATE server_main)
add_dependencies(cubind cubind-worker)
