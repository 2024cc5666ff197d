# The worker process, apart from its main in server/main/worker.
cubind_library(common_cuda_image server_worker server_worker_sandbox)

# The Tool's library binds to heap.cc's functions in the executable rather than to libc's.
foreach(symbol malloc free calloc realloc malloc_usable_size memalign aligned_alloc posix_memalign)
  target_link_options(server_worker_child INTERFACE LINKER:--export-dynamic-symbol=${symbol})
endforeach()

# A sanitizer brings an allocator of its own.
if(CUBIND_SANITIZE)
  target_compile_definitions(server_worker_child PRIVATE CUBIND_SANITIZED)
endif()
# The compiler spends much of its time here, whatever the build type.
set_source_files_properties(heap.cc PROPERTIES COMPILE_OPTIONS "-O2;-fno-builtin-malloc"
                                               SKIP_UNITY_BUILD_INCLUSION ON)
