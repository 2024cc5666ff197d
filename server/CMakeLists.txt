add_subdirectory(plan)
add_subdirectory(store)
add_subdirectory(worker)
add_subdirectory(toolkit)
