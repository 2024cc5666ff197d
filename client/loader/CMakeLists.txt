# Part of libcubind.so, so it may use the standard library and nothing else.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cubind_loader OBJECT ${sources})
target_include_directories(cubind_loader PRIVATE "${PROJECT_SOURCE_DIR}"
                           PUBLIC "${PROJECT_SOURCE_DIR}/client/include")
target_link_libraries(cubind_loader PUBLIC ${CMAKE_DL_LIBS})
