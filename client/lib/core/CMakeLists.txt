file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cubind_core MODULE ${sources})
target_include_directories(cubind_core PRIVATE "${PROJECT_SOURCE_DIR}/client/include")
target_link_libraries(cubind_core PRIVATE cubind_session cubind_flags cubind_image cubind_plan)
# no_descriptors.cc explains the second option.
target_link_options(cubind_core PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/../exports.map"
  "LINKER:--wrap=_ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE")
set_target_properties(cubind_core PROPERTIES OUTPUT_NAME cubind-core)
