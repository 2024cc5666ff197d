add_executable(cubind-saxpy saxpy.cc)
target_link_libraries(cubind-saxpy PRIVATE cubind::cubind)
# The public headers promise C++17, and this keeps them to it.
set_target_properties(cubind-saxpy PROPERTIES CXX_STANDARD 17)
