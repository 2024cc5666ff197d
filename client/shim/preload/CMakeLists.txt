# This is in every process of a job, so it needs libc alone: a preloaded libstdc++ would displace
# the newer one of a conda environment. It runs before a sanitizer is ready, so it has none.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cubind_shim MODULE ${sources})
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(cubind_shim PROPERTIES OUTPUT_NAME cubind-shim LINK_DEPENDS "${exports}")
target_include_directories(cubind_shim PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(cubind_shim PRIVATE
                           CUBIND_SHIM_CORE="$<TARGET_FILE_NAME:cubind_shim_core>")
target_compile_options(cubind_shim PRIVATE -O2 -fno-exceptions -fno-rtti -fno-sanitize=all)
target_link_options(cubind_shim PRIVATE -fno-sanitize=all "LINKER:--version-script=${exports}"
                    LINKER:-z,defs)
target_link_libraries(cubind_shim PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(cubind_shim cubind_shim_core)
