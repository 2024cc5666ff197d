cubind_library(cubind_cli cubind_warm cubind_cache cubind_flags cubind_image
               nlohmann_json::nlohmann_json)
target_include_directories(cubind_cli PUBLIC "${PROJECT_SOURCE_DIR}/client/include")

include("${PROJECT_SOURCE_DIR}/cmake/prefer_archives.cmake")
add_executable(cubin main.cc)
cubind_prefer_archives(cubin)
target_link_libraries(cubin PRIVATE cubind_cli cubind_driver)
