add_subdirectory(loader)
add_subdirectory(core)
add_subdirectory(lib)
add_subdirectory(cli)
