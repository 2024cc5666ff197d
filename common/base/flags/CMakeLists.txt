cubind_library(common_base)
target_link_libraries(common_base_flags PRIVATE CLI11::CLI11)
