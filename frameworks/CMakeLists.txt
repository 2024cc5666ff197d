# The shim finds these files from its own folder, so they lie in the build as in an install.
file(GLOB files CONFIGURE_DEPENDS *.py)
list(FILTER files EXCLUDE REGEX "/sitecustomize\\.py$")
set(CUBIND_FRAMEWORK_FILES ${files} PARENT_SCOPE)

set(private "${PROJECT_BINARY_DIR}/lib/cubind")
file(MAKE_DIRECTORY "${private}/frameworks")
foreach(file IN LISTS files)
  configure_file("${file}" "${private}/frameworks" COPYONLY)
endforeach()
configure_file(sitecustomize.py "${private}/triton-hook/sitecustomize.py" COPYONLY)
