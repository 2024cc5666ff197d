# The shim's handlers, which are part of libcubind-core.so.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(client_shim OBJECT ${sources})
target_link_libraries(client_shim PUBLIC client_session common_cuda_image)

add_subdirectory(client)
add_subdirectory(preload)
add_subdirectory(inject)
