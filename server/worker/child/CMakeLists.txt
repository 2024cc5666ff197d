file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(cubind-worker ${sources})
target_link_libraries(cubind-worker PRIVATE cubind_sandbox cubind_worker)

# NVRTC binds to these in the executable rather than in libc.
foreach(symbol __xstat stat fopen getcwd time)
  target_link_options(cubind-worker PRIVATE LINKER:--export-dynamic-symbol=${symbol})
endforeach()

# NVRTC spends much of its time in malloc. A sanitizer brings an allocator of its own.
if(NOT CUBIND_SANITIZE)
  target_link_libraries(cubind-worker PRIVATE -Wl,--no-as-needed mimalloc -Wl,--as-needed)
else()
  target_compile_definitions(cubind-worker PRIVATE CUBIND_SANITIZED)
endif()
