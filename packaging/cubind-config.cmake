# find_package(cubind) gives the library cubind::cubind, the program cubind::cubin, and the
# function cubind_embed.
if(CMAKE_VERSION VERSION_LESS 3.20)
  set(cubind_FOUND FALSE)
  set(cubind_NOT_FOUND_MESSAGE "cubind needs CMake 3.20 or later")
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/cubind-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/cubind_embed.cmake")
get_target_property(cubind_cubin cubind::cubin LOCATION)
set(CUBIND_CUBIN "${cubind_cubin}" CACHE FILEPATH "cubind's command-line client")
