# `cubin run` puts this folder on PYTHONPATH. It has the same place in the build as in an install.
foreach(file sitecustomize.py cubind_triton.py)
  configure_file(${file} "${PROJECT_BINARY_DIR}/lib/cubind/triton-hook/${file}" COPYONLY)
endforeach()
