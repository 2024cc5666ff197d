# This folder is the daemon's side of a worker; child/ is the process itself.
cubind_library(common_files common_plan)
add_subdirectory(sandbox)
add_subdirectory(child)
add_subdirectory(preload)
