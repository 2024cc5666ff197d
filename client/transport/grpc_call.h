// gRPC over libnghttp2, on the caller's thread. gRPC C++ would start threads, does not survive
// fork(), takes milliseconds to start, and clashes with the copy that a framework may have.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "client/transport/byte_stream.h"
#include "client/transport/grpc_framing.h"

struct nghttp2_session;

namespace cubind {

// One call at a time to cubind.v1.Compiler, on a connection of its own. Destroying it cancels the
// call. For one thread at a time; of no use after any error.
class GrpcCall {
 public:
  // Sends nothing yet: the handshake leaves with the first message.
  static absl::StatusOr<std::unique_ptr<GrpcCall>> Open(ByteStream stream, const Address& address,
                                                        absl::string_view method,
                                                        absl::string_view token = "",
                                                        absl::string_view route = "");
  ~GrpcCall();
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;

  // Queues a message, which Read sends. After the `last`, the server sees the end of the stream.
  absl::Status Write(const google::protobuf::MessageLite& message, bool last = false);
  // Waits for the next message. If the call ends first, its status is the error.
  absl::Status Read(google::protobuf::MessageLite& message, Patience& patience);

  // Ends the call without waiting for the server, and keeps the connection for Restart.
  absl::Status End(Patience& patience);
  // Starts a new call of the same method. A `route` that is not empty goes into its metadata.
  absl::Status Restart(absl::string_view route);

  // Whether the other end has spoken HTTP/2.
  bool heard() const { return heard_; }
  const Address& address() const { return address_; }
  bool peer_is_own_user() const { return stream_.peer_is_own_user(); }

 private:
  struct Callbacks;

  GrpcCall(ByteStream stream, Address address);
  absl::Status Flush(Patience& patience);
  absl::Status Exchange(Patience& patience);
  // Says whose failure it is, and what to do.
  absl::Status Blame(const absl::Status& status) const;

  ByteStream stream_;
  const Address address_;
  std::string path_;
  std::string token_;
  bool heard_ = false;
  nghttp2_session* session_ = nullptr;
  int32_t stream_id_ = 0;

  // Messages that flow control has not yet let out, from `outbox_sent_` on.
  std::string outbox_;
  size_t outbox_sent_ = 0;
  bool outbox_closed_ = false;
  // HTTP/2 frames, gathered so that a request is one system call.
  std::string frames_;

  GrpcMessageReader inbox_;
  GrpcOutcome outcome_;
  bool ended_ = false;
  std::array<char, 128 << 10> received_;
};

}  // namespace cubind
