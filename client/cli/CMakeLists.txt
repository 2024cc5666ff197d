cubind_library(cubind_cli cubind_warm cubind_cache cubind_flags cubind_image
               nlohmann_json::nlohmann_json)
target_include_directories(cubind_cli PUBLIC "${PROJECT_SOURCE_DIR}/client/include")

add_executable(cubin main.cc)
target_link_libraries(cubin PRIVATE cubind_cli cubind_driver)
