cubind_library(common_cuda)
