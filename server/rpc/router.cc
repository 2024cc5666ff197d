#include "server/rpc/router.h"

#include <grpcpp/impl/codegen/proto_utils.h>
#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "server/rpc/incoming.h"

namespace cubind {

bool WriteMessage(Stream& stream, const google::protobuf::Message& message, bool last) {
  grpc::ByteBuffer bytes;
  bool owned = false;
  using Traits = grpc::SerializationTraits<google::protobuf::Message>;
  return Traits::Serialize(message, &bytes, &owned).ok() &&
         stream.Write(bytes, last ? grpc::WriteOptions().set_last_message() : grpc::WriteOptions());
}

Router::Router(const DaemonOptions& options)
    : limits_(options.limits),
      doorkeeper_(options),
      calls_(options.max_calls),
      pending_bytes_(options.max_pending_size) {}

void Router::RouteStream(const char* method, Right right,
                         std::function<absl::Status(Visit&)> handler) {
  const auto serve = [right, handler = std::move(handler)](
                         Router* self, grpc::ServerContext* context, Stream* stream) {
    const absl::Status status = self->Admit(*context, *stream, right, handler);
    if (absl::IsResourceExhausted(status)) {
      context->AddTrailingMetadata("grpc-retry-pushback-ms",
                                   absl::StrCat(self->RetryAfter().count()));
    }
    return grpc::Status(static_cast<grpc::StatusCode>(status.code()),
                        EscapeInvalidUtf8(status.message()));
  };
  namespace internal = grpc::internal;
  AddMethod(new internal::RpcServiceMethod(
      paths_.emplace_back(absl::StrCat("/", kServiceName, "/", method)).c_str(),
      internal::RpcMethod::BIDI_STREAMING,
      new internal::BidiStreamingHandler<Router, grpc::ByteBuffer, grpc::ByteBuffer>(serve, this)));
}

absl::StatusOr<Peer> Router::Identify(const grpc::ServerContext& context) {
  absl::StatusOr<Peer> peer = doorkeeper_.Identify(context);
  if (absl::IsUnauthenticated(peer.status())) {
    spdlog::info("refused a call from {}: {}", context.peer(),
                 std::string(peer.status().message()));
  }
  return peer;
}

absl::Status Router::Admit(grpc::ServerContext& context, Stream& stream, Right right,
                           const std::function<absl::Status(Visit&)>& handler) {
  CUBIND_ASSIGN_OR_RETURN(Peer peer, Identify(context));
  if (right == Right::kOwner && !peer.owner) {
    return Unauthorized("only the daemon's own user may do that, on a Unix socket");
  }
  const Allowance::Claim call(calls_, peer.tenant.name, right == Right::kOwner ? 0 : 1);
  if (!call.granted()) {
    return Overloaded(
        "too many calls are open; try again later, or raise the daemon's --max-calls");
  }
  Visit visit{context, stream, std::move(peer)};
  return handler(visit);
}

absl::Status Router::IdentifyAgain(Visit& visit) {
  if (visit.peer.revocable) {
    CUBIND_ASSIGN_OR_RETURN(visit.peer, Identify(visit.context));
  }
  return absl::OkStatus();
}

absl::Status Router::Take(Visit& visit, grpc::ByteBuffer& bytes,
                          google::protobuf::Message& message) {
  CUBIND_RETURN_IF_ERROR(MeasureMessage(bytes, *message.GetDescriptor(), limits_));
  if (bytes.Length() > kSmallMessageBytes &&
      !visit.pending_bytes.emplace(pending_bytes_, visit.peer.tenant.name, bytes.Length())
           .granted()) {
    return Overloaded("too many large requests are in hand; try again later, or raise the ",
                      "daemon's --max-pending-size");
  }
  return ParseMessage(bytes, message);
}

}  // namespace cubind
