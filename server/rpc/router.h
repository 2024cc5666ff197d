// The way into every method: identify the caller, then read, measure and parse the message. gRPC's
// generated service would read and parse first, so every method is served here as a stream of
// bytes, which is the same on the wire.
#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <functional>
#include <list>
#include <optional>

#include "server/rpc/allowance.h"
#include "server/rpc/peer.h"

namespace cubind {

inline constexpr char kServiceName[] = "cubind.v1.Compiler";

using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// One call that has been let in.
struct Visit {
  grpc::ServerContext& context;
  Stream& stream;
  Peer peer;
  // For the message in hand.
  std::optional<Allowance::Claim> pending_bytes;
};

// False if the client has left. The `last` goes out with the status.
bool WriteMessage(Stream& stream, const google::protobuf::Message& message, bool last = false);

class Router : public grpc::Service {
 protected:
  enum class Right { kAnyone, kOwner };

  explicit Router(const DaemonOptions& options);

  void RouteStream(const char* method, Right right, std::function<absl::Status(Visit&)> handler);

  template <typename Derived, typename Request, typename Reply>
  void Route(const char* method, Right right,
             absl::Status (Derived::*handler)(Visit&, const Request&, Reply&)) {
    RouteStream(method, right, [this, handler](Visit& visit) {
      grpc::ByteBuffer bytes;
      if (!visit.stream.Read(&bytes)) return Cancelled("the client left");
      Request request;
      CUBIND_RETURN_IF_ERROR(Take(visit, bytes, request));
      Reply reply;
      CUBIND_RETURN_IF_ERROR((static_cast<Derived*>(this)->*handler)(visit, request, reply));
      WriteMessage(visit.stream, reply, /*last=*/true);
      return absl::OkStatus();
    });
  }

  // Parses `bytes`, unless they pass a limit or too much is in hand.
  absl::Status Take(Visit& visit, grpc::ByteBuffer& bytes, google::protobuf::Message& message);
  // For a stream, before each request.
  absl::Status IdentifyAgain(Visit& visit);
  // How long a caller who is told overloaded should wait.
  virtual std::chrono::milliseconds RetryAfter() const = 0;

 private:
  absl::StatusOr<Peer> Identify(const grpc::ServerContext& context);
  absl::Status Admit(grpc::ServerContext& context, Stream& stream, Right right,
                     const std::function<absl::Status(Visit&)>& handler);

  const Limits& limits_;
  Doorkeeper doorkeeper_;
  Allowance calls_;
  Allowance pending_bytes_;
  // gRPC keeps pointers to them.
  std::list<std::string> paths_;
};

}  // namespace cubind
