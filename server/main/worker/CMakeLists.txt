add_executable(cubind-worker main.cc)
target_link_libraries(cubind-worker PRIVATE engines_worker server_worker_child)
