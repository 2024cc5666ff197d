cubind_library(common_base proto)
add_subdirectory(image)
