// What every method does first: identify the caller, then measure and parse its message.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/sync_stream.h>

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"
#include "server/rpc/peer.h"

namespace cubind {

// A limit on something that tenants' active requests hold, such as bytes or calls. Thread-safe.
class Quota {
 public:
  // Holds `amount` of the quota until it is destroyed.
  class Reservation {
   public:
    // Always granted while the quota is unused, so that a request above the total can still run.
    Reservation(Quota& quota, std::string tenant, uint64_t amount);
    Reservation(const Reservation&) = delete;
    ~Reservation();
    bool granted() const { return granted_; }

   private:
    Quota& quota_;
    const std::string tenant_;
    const uint64_t amount_;
    bool granted_ = true;
  };

  // A tenant's further reservations may not take it past half, which leaves room for others.
  explicit Quota(uint64_t total) : total_(total) {}

 private:
  const uint64_t total_;
  Mutex mutex_;
  uint64_t held_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<std::string, uint64_t> held_by_ ABSL_GUARDED_BY(mutex_);
};

using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// One gRPC call. Admission fills in all but the first two fields.
struct RpcCall {
  grpc::ServerContext& context;
  Stream& stream;
  Peer peer;
  // The call's share of --max-calls.
  std::optional<Quota::Reservation> open_call;
  // The share of --max-pending-size that the current message holds.
  std::optional<Quota::Reservation> pending_bytes;
  // Whether the log has a line about how the call ended.
  bool is_logged = false;
};

// False if the client has left. A `last` message is sent together with the call's status.
bool WriteMessage(Stream& stream, const google::protobuf::Message& message, bool last = false);

// Thread-safe.
class Admission {
 public:
  enum class Access { kAnyone, kAddsToolkits, kOwner };

  explicit Admission(const DaemonOptions& options)
      : limits_(options.limits),
        authenticator_(options),
        calls_(options.max_calls),
        pending_bytes_(options.max_pending_size) {}

  // Call it for each Unix connection, before gRPC is given it.
  void NoteConnection(int connection) { authenticator_.NoteConnection(connection); }

  // Identifies the caller. Fails if the caller lacks `access`, or too many calls are open.
  absl::Status Admit(RpcCall& rpc, Access access);
  // Parses `bytes`, unless they exceed a limit or too many large requests are pending.
  absl::Status CheckAndParse(RpcCall& rpc, grpc::ByteBuffer& bytes,
                             google::protobuf::Message& message);
  // Call it before each request on a stream, since the caller's token may have been revoked.
  absl::Status IdentifyAgain(RpcCall& rpc) {
    return rpc.peer.revocable ? Identify(rpc) : absl::OkStatus();
  }

 private:
  absl::Status Identify(RpcCall& rpc);

  const Limits& limits_;
  Authenticator authenticator_;
  Quota calls_;
  Quota pending_bytes_;
};

}  // namespace cubind
