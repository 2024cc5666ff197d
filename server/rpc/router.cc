#include "server/rpc/router.h"

#include <spdlog/spdlog.h>

#include <limits>

#include "common/base/text.h"
#include "server/rpc/incoming.h"

namespace cubind {

Quota::Reservation::Reservation(Quota& quota, std::string tenant, uint64_t amount)
    : quota_(quota), tenant_(std::move(tenant)), amount_(amount) {
  if (amount_ == 0) return;
  MutexLock lock(quota_.mutex_);
  const auto own = quota_.held_by_.find(tenant_);
  granted_ = (quota_.held_ == 0 || quota_.held_ + amount_ <= quota_.total_) &&
             (own == quota_.held_by_.end() || own->second + amount_ <= quota_.total_ / 2);
  if (!granted_) return;
  quota_.held_ += amount_;
  quota_.held_by_[tenant_] += amount_;
}

Quota::Reservation::~Reservation() {
  if (amount_ == 0 || !granted_) return;
  MutexLock lock(quota_.mutex_);
  quota_.held_ -= amount_;
  if ((quota_.held_by_[tenant_] -= amount_) == 0) quota_.held_by_.erase(tenant_);
}

bool WriteMessage(Stream& stream, const google::protobuf::Message& message, bool last) {
  const size_t size = message.ByteSizeLong();
  if (size > std::numeric_limits<int>::max()) return false;
  grpc_slice encoded = grpc_slice_malloc(size);
  message.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(encoded));
  const grpc::Slice slice(encoded, grpc::Slice::STEAL_REF);
  return stream.Write(grpc::ByteBuffer(&slice, 1),
                      last ? grpc::WriteOptions().set_last_message() : grpc::WriteOptions());
}

Router::Router(const DaemonOptions& options)
    : limits_(options.limits),
      authenticator_(options),
      calls_(options.max_calls),
      pending_bytes_(options.max_pending_size) {}

grpc::Status Router::Serve(grpc::ServerContext& context, Stream& stream, Access access,
                           const std::function<absl::Status(RpcCall&)>& handler) {
  const absl::Status status = Admit(context, stream, access, handler);
  if (absl::IsResourceExhausted(status)) {
    context.AddTrailingMetadata("grpc-retry-pushback-ms", absl::StrCat(RetryAfter().count()));
  }
  return {static_cast<grpc::StatusCode>(status.code()), EscapeInvalidUtf8(status.message())};
}

absl::StatusOr<Peer> Router::Identify(const grpc::ServerContext& context) {
  absl::StatusOr<Peer> peer = authenticator_.Identify(context);
  if (absl::IsUnauthenticated(peer.status())) {
    spdlog::info("refused a call from {}: {}", context.peer(),
                 std::string(peer.status().message()));
  }
  return peer;
}

absl::Status Router::Admit(grpc::ServerContext& context, Stream& stream, Access access,
                           const std::function<absl::Status(RpcCall&)>& handler) {
  CUBIND_ASSIGN_OR_RETURN(Peer peer, Identify(context));
  if (access != Access::kAnyone && !(access == Access::kOwner ? peer.owner : peer.adds_toolkits)) {
    return Unauthorized(
        "only the daemon's own user may do that, on a Unix socket and in the daemon's container");
  }
  const Quota::Reservation call(calls_, peer.tenant.name, access == Access::kAnyone ? 1 : 0);
  if (!call.granted()) {
    return Overloaded(
        "too many calls are open; try again later, or raise the daemon's --max-calls");
  }
  RpcCall rpc{context, stream, std::move(peer)};
  return handler(rpc);
}

absl::Status Router::IdentifyAgain(RpcCall& rpc) {
  if (rpc.peer.revocable) {
    CUBIND_ASSIGN_OR_RETURN(rpc.peer, Identify(rpc.context));
  }
  return absl::OkStatus();
}

absl::Status Router::CheckAndParse(RpcCall& rpc, grpc::ByteBuffer& bytes,
                                   google::protobuf::Message& message) {
  CUBIND_RETURN_IF_ERROR(MeasureMessage(bytes, *message.GetDescriptor(), limits_));
  if (bytes.Length() > kSmallMessageBytes &&
      !rpc.pending_bytes.emplace(pending_bytes_, rpc.peer.tenant.name, bytes.Length()).granted()) {
    return Overloaded("too many large requests are in hand; try again later, or raise the ",
                      "daemon's --max-pending-size");
  }
  return ParseMessage(bytes, message);
}

}  // namespace cubind
