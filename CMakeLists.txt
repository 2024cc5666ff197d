cmake_minimum_required(VERSION 3.22)

if(CUBIND_PREBUILT)
  project(cubind LANGUAGES NONE)
  include(packaging/prebuilt.cmake)
  return()
endif()

include(cmake/build_speed.cmake)
project(cubind VERSION 0.2.0 LANGUAGES C CXX)

option(CUBIND_TESTS "Build the tests and benchmarks" ON)
option(CUBIND_WERROR "Treat compiler warnings as errors" OFF)
set(CUBIND_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(engines)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(examples)
add_subdirectory(packaging)
if(CUBIND_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
