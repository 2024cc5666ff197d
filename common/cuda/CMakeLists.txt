cubind_library(common_base_net proto)
add_subdirectory(image)
