# Part of libcubind.so, so it may use the standard library and nothing else.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cubind_c_api OBJECT ${sources})
target_include_directories(cubind_c_api PRIVATE "${PROJECT_SOURCE_DIR}"
                           "${PROJECT_SOURCE_DIR}/client/include")
target_compile_definitions(cubind_c_api PRIVATE CUBIND_VERSION="${PROJECT_VERSION}")
