# It must load in images that are too old for the shim, so it uses only libc's oldest functions.
add_library(client_shim_inject MODULE inject.cc)
set_target_properties(client_shim_inject PROPERTIES OUTPUT_NAME cubind-inject)
target_compile_options(client_shim_inject PRIVATE -O2 -fno-exceptions -fno-rtti -fno-sanitize=all)
target_link_options(client_shim_inject PRIVATE -fno-sanitize=all LINKER:-z,defs)
