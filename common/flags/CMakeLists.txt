cubind_library(cubind_flags cubind_common)
target_link_libraries(cubind_flags PRIVATE CLI11::CLI11)
