# Like libcubind, whose front it embeds, this uses the standard library and nothing else.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cubind_shim_core MODULE ${sources})
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(cubind_shim_core PROPERTIES OUTPUT_NAME cubind-shim-core
                      LINK_DEPENDS "${exports}")
target_include_directories(cubind_shim_core PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_options(cubind_shim_core PRIVATE "LINKER:--version-script=${exports}")
target_link_libraries(cubind_shim_core PRIVATE cubind_front cubind_driver)
add_dependencies(cubind_shim_core cubind_core)

add_subdirectory(preload)
