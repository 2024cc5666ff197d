// gRPC over libnghttp2, on the caller's thread. gRPC C++ would start threads, does not survive
// fork(), takes milliseconds to start, and clashes with the copy that a framework may have.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "client/transport/call_deadline.h"
#include "client/transport/grpc_framing.h"
#include "common/base/net/connection.h"

struct nghttp2_session;

namespace cubind {

// One call at a time to cubind.v1.Compiler, on a connection of its own. Destroying it cancels the
// call. Not thread-safe. Discard it after any error.
class GrpcCall {
 public:
  // Names and values that every call on the connection carries.
  using Metadata = std::vector<std::pair<std::string, std::string>>;

  // Sends nothing yet: the handshake leaves with the first message. `server_name` replaces the
  // address as the call's `:authority`, by which a proxy chooses among its hosts.
  static absl::StatusOr<std::unique_ptr<GrpcCall>> Open(
      Connection connection, const Address& address, absl::string_view method,
      absl::string_view token = "", absl::string_view route = "", Metadata metadata = {},
      absl::string_view server_name = "");
  ~GrpcCall();
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;

  // Queues a message, which Read sends. After the `last`, the server sees the end of the stream.
  absl::Status Write(const google::protobuf::MessageLite& message, bool last = false);
  // Waits for the next message. If the call ends first, its status is the error.
  absl::Status Read(google::protobuf::MessageLite& message, CallDeadline& deadline);

  // Ends the call without waiting for the server, and keeps the connection for Restart.
  absl::Status End(CallDeadline& deadline);
  // Starts a new call of the same method. A `route` that is not empty goes into its metadata.
  absl::Status Restart(absl::string_view route);

  bool spoke_http2() const { return spoke_http2_; }
  // Whether the call failed as unavailable with a status that gRPC does not retry, such as a
  // proxy's 404. Another address may still serve it.
  bool rejected() const { return rejected_; }
  // Whether the call failed as unauthorized only because the server hung up after it had asked for
  // a certificate. A server that is failing can do the same.
  bool hung_up() const { return hung_up_; }
  bool closed_by_program() const { return connection_.closed_by_program(); }
  // Whether the server has ended the call.
  bool ended() const { return ended_; }
  const Address& address() const { return address_; }
  bool peer_is_own_user() const { return connection_.peer_is_own_user(); }

 private:
  struct Callbacks;

  GrpcCall(Connection connection, Address address);
  absl::Status Flush(CallDeadline& deadline);
  absl::Status Exchange(CallDeadline& deadline);
  // The error for a call that the other side has ended before the next message.
  absl::Status EndingStatus(const CallDeadline& deadline);
  // Adds the daemon's address and a remedy to an unavailable status.
  absl::Status Explain(const absl::Status& status, const CallDeadline& deadline);

  Connection connection_;
  const Address address_;
  std::string authority_;
  std::string path_;
  std::string token_;
  Metadata metadata_;
  bool received_bytes_ = false;
  bool spoke_http2_ = false;
  bool rejected_ = false;
  bool hung_up_ = false;
  nghttp2_session* session_ = nullptr;
  int32_t stream_id_ = 0;

  // Queued messages. The bytes from `outbox_sent_` on are not sent yet.
  std::string outbox_;
  size_t outbox_sent_ = 0;
  bool outbox_closed_ = false;
  // Of all the messages of this call.
  uint64_t request_bytes_ = 0;
  // HTTP/2 frames, gathered so that a request is one system call.
  std::string frames_;

  GrpcMessageReader inbox_;
  GrpcOutcome outcome_;
  bool ended_ = false;
  std::array<char, 128 << 10> received_;
};

}  // namespace cubind
