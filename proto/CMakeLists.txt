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

add_library(proto STATIC ${sources})
add_dependencies(proto cubind_generated)
target_include_directories(proto SYSTEM PUBLIC "${out}")
target_link_libraries(proto PUBLIC protobuf::libprotobuf)

add_library(proto_grpc STATIC "${service}.cc")
target_link_libraries(proto_grpc PUBLIC proto PkgConfig::GRPC)

set_target_properties(proto proto_grpc PROPERTIES UNITY_BUILD OFF COMPILE_OPTIONS -w)
