// gRPC's layer over HTTP/2, as doc/PROTOCOL-HTTP2.md in the gRPC repository defines it.
#pragma once

#include <optional>
#include <string>

#include "common/base/status.h"
#include "google/protobuf/message_lite.h"

namespace cubind {

// Appends one length-prefixed message.
absl::Status AppendGrpcMessage(const google::protobuf::MessageLite& message, std::string& bytes);

// Cuts the bytes of a response into messages, however they arrive.
class GrpcMessageReader {
 public:
  void Add(absl::string_view bytes) { buffer_.append(bytes.data(), bytes.size()); }
  // Parses the next message, or returns false if it has not all arrived.
  absl::StatusOr<bool> Next(google::protobuf::MessageLite& message);

 private:
  std::string buffer_;
  size_t used_ = 0;
};

// The headers and trailers of a response that say how the call ended.
class GrpcOutcome {
 public:
  void AddHeader(absl::string_view name, absl::string_view value);
  // Empty if no grpc-status came, as when a proxy or another kind of server answers.
  std::optional<absl::Status> status() const;
  // The grpc-status or, without one, the code that gRPC gives the HTTP status. Empty if the
  // response was cut short.
  std::optional<absl::StatusCode> code() const;
  // What came, for an error message, such as `HTTP status 403`.
  std::string Describe() const;
  const std::string& http_status() const { return http_status_; }

 private:
  std::string http_status_;
  std::optional<absl::StatusCode> code_;
  std::string message_;
};

// Empties `buffer`, and frees it if one large message has made it grow.
void ClearBuffer(std::string& buffer);

}  // namespace cubind
