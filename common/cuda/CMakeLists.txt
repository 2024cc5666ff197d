cubind_library(common_base common_records proto)
add_subdirectory(image)
