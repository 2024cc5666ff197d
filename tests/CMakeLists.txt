find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_subdirectory(c)
add_subdirectory(unit)
add_subdirectory(loader)
add_subdirectory(gpu)
add_subdirectory(bench)
add_subdirectory(sandbox)
