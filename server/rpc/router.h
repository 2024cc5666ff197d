// What every method does first: identify the caller, then read, measure and parse the message. A
// typed gRPC service would parse first, so the base class here is generated with each method as a
// stream of bytes (see proto/CMakeLists.txt). Clients see no difference on the wire.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"
#include "raw_compiler.grpc.pb.h"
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

inline constexpr char kServiceName[] = "cubind.v1.Compiler";

using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// A gRPC call whose caller has been identified and admitted.
struct RpcCall {
  grpc::ServerContext& context;
  Stream& stream;
  Peer peer;
  // The share of --max-pending-size that the current message holds.
  std::optional<Quota::Reservation> pending_bytes;
};

// False if the client has left. A `last` message is sent together with the call's status.
bool WriteMessage(Stream& stream, const google::protobuf::Message& message, bool last = false);

class Router : public v1::Compiler::Service {
 public:
  // Call it for each Unix connection, before gRPC is given it.
  void NoteConnection(int connection) { authenticator_.NoteConnection(connection); }

 protected:
  enum class Access { kAnyone, kAddsToolkits, kOwner };

  explicit Router(const DaemonOptions& options);

  // Serves a streaming method: `handler` reads and writes the messages.
  template <typename Derived>
  grpc::Status Route(grpc::ServerContext& context, Stream& stream, Access access,
                     absl::Status (Derived::*handler)(RpcCall&)) {
    return Serve(context, stream, access, std::bind_front(handler, static_cast<Derived*>(this)));
  }

  // Serves a unary method.
  template <typename Derived, typename Request, typename Reply>
  grpc::Status Route(grpc::ServerContext& context, Stream& stream, Access access,
                     absl::Status (Derived::*handler)(RpcCall&, const Request&, Reply&)) {
    return Serve(context, stream, access, [this, handler](RpcCall& rpc) {
      grpc::ByteBuffer bytes;
      if (!rpc.stream.Read(&bytes)) return Cancelled("the client left");
      Request request;
      CUBIND_RETURN_IF_ERROR(CheckAndParse(rpc, bytes, request));
      Reply reply;
      CUBIND_RETURN_IF_ERROR((static_cast<Derived*>(this)->*handler)(rpc, request, reply));
      WriteMessage(rpc.stream, reply, /*last=*/true);
      return absl::OkStatus();
    });
  }

  // Parses `bytes`, unless they exceed a limit or too many large requests are pending.
  absl::Status CheckAndParse(RpcCall& rpc, grpc::ByteBuffer& bytes,
                             google::protobuf::Message& message);
  // Call it before each request on a stream, since the caller's token may have been revoked.
  absl::Status IdentifyAgain(RpcCall& rpc);
  // How long a caller who is told overloaded should wait.
  virtual std::chrono::milliseconds RetryAfter() const = 0;

 private:
  absl::StatusOr<Peer> Identify(const grpc::ServerContext& context);
  grpc::Status Serve(grpc::ServerContext& context, Stream& stream, Access access,
                     const std::function<absl::Status(RpcCall&)>& handler);
  absl::Status Admit(grpc::ServerContext& context, Stream& stream, Access access,
                     const std::function<absl::Status(RpcCall&)>& handler);

  const Limits& limits_;
  Authenticator authenticator_;
  Quota calls_;
  Quota pending_bytes_;
};

}  // namespace cubind
