file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(cubind-worker ${sources})
target_link_libraries(cubind-worker PRIVATE server_worker_sandbox server_worker)

# NVRTC binds to these in the executable rather than in libc.
foreach(symbol __xstat stat fopen getcwd time malloc free calloc realloc malloc_usable_size
               memalign aligned_alloc posix_memalign)
  target_link_options(cubind-worker PRIVATE LINKER:--export-dynamic-symbol=${symbol})
endforeach()

# A sanitizer brings an allocator of its own.
if(CUBIND_SANITIZE)
  target_compile_definitions(cubind-worker PRIVATE CUBIND_SANITIZED)
endif()
# The compiler spends much of its time here, whatever the build type.
set_source_files_properties(heap.cc PROPERTIES COMPILE_OPTIONS "-O2;-fno-builtin-malloc"
                                               SKIP_UNITY_BUILD_INCLUSION ON)
