add_subdirectory(nvrtc/plan)
add_subdirectory(nvrtc/prefix)
