cubind_library(common_base)
