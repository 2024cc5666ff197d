cubind_library(engines_nvrtc_plan server_worker_child)

# NVRTC binds to these in the executable rather than in libc.
foreach(symbol __xstat stat fopen getcwd time ctime strcmp)
  target_link_options(engines_nvrtc_worker INTERFACE LINKER:--export-dynamic-symbol=${symbol})
endforeach()
