# Messages and the gRPC service are separate targets, so that only server/rpc sees gRPC's headers.
set(out "${CMAKE_CURRENT_BINARY_DIR}")
file(GLOB protos CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" cubind/v1/*.proto
     internal/*.proto)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${out}/\\1.pb.cc" OUTPUT_VARIABLE sources)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${out}/\\1.pb.h" OUTPUT_VARIABLE headers)
set(service "${out}/raw_compiler.grpc.pb")

# The daemon checks a call before it parses any message (server/rpc/router.h). So gRPC's generator
# gets a copy of the service in which each method is a stream of grpc::ByteBuffer.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cubind/v1/compiler.proto)
file(READ cubind/v1/compiler.proto text)
string(REGEX MATCHALL "\n *rpc [A-Za-z0-9]+" methods "${text}")
list(TRANSFORM methods APPEND "(stream .grpc.ByteBuffer) returns (stream .grpc.ByteBuffer) {}")
list(JOIN methods "" methods)
file(CONFIGURE OUTPUT byte_buffer.proto
     CONTENT "syntax = 'proto3'; package grpc; message ByteBuffer {}")
file(CONFIGURE OUTPUT raw_compiler.proto CONTENT
     "syntax = 'proto3'; package cubind.v1; import 'byte_buffer.proto'; service Compiler {${methods}}")
file(CONFIGURE OUTPUT raw_compiler.pb.h CONTENT "#include <grpcpp/support/byte_buffer.h>\n")

add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc -I. "--cpp_out=${out}" ${protos}
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  DEPENDS ${protos})
add_custom_command(
  OUTPUT "${service}.cc" "${service}.h"
  COMMAND protobuf::protoc -I. --grpc_out=. "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}"
          raw_compiler.proto
  DEPENDS "${out}/raw_compiler.proto")
add_custom_target(cubind_generated DEPENDS ${headers} "${service}.h")

add_library(proto STATIC ${sources})
add_dependencies(proto cubind_generated)
target_include_directories(proto SYSTEM PUBLIC "${out}")
target_link_libraries(proto PUBLIC protobuf::libprotobuf)

add_library(proto_grpc STATIC "${service}.cc")
target_link_libraries(proto_grpc PUBLIC proto PkgConfig::GRPC)

set_target_properties(proto proto_grpc PROPERTIES UNITY_BUILD OFF COMPILE_OPTIONS -w)
