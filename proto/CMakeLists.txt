# Messages and the gRPC service are separate targets, so that only server/rpc sees gRPC's headers.
set(out "${CMAKE_CURRENT_BINARY_DIR}")
file(GLOB protos CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" cubind/v1/*.proto)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${out}/\\1.pb.cc" OUTPUT_VARIABLE sources)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${out}/\\1.pb.h" OUTPUT_VARIABLE headers)
set(service "${out}/cubind/v1/compiler.grpc.pb")

add_custom_command(
  OUTPUT ${sources} ${headers} "${service}.cc" "${service}.h"
  COMMAND protobuf::protoc -I. "--cpp_out=${out}" ${protos}
  COMMAND protobuf::protoc -I. "--grpc_out=${out}" "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}"
          cubind/v1/compiler.proto
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  DEPENDS ${protos})
add_custom_target(cubind_generated DEPENDS ${headers} "${service}.h")

add_library(cubind_proto STATIC ${sources})
add_dependencies(cubind_proto cubind_generated)
target_include_directories(cubind_proto SYSTEM PUBLIC "${out}")
target_link_libraries(cubind_proto PUBLIC protobuf::libprotobuf)

add_library(cubind_proto_grpc STATIC "${service}.cc")
target_link_libraries(cubind_proto_grpc PUBLIC cubind_proto PkgConfig::GRPC)

set_target_properties(cubind_proto cubind_proto_grpc PROPERTIES UNITY_BUILD OFF COMPILE_OPTIONS -w)
