cubind_library(engines_nvcc_plan server_worker_child)
add_subdirectory(../steps ../steps)
