#include "server/rpc/service.h"

#include <unistd.h>

#include <csignal>

#include "common/base/text.h"
#include "common/plan/error_kind.h"
#include "server/rpc/callers.h"
#include "server/rpc/monitor/log.h"

namespace cubind {
namespace {

absl::Status Draining() { return Unavailable("the daemon is stopping"); }

std::string RequestIdOf(const grpc::ServerContext& context) {
  const auto given = context.client_metadata().find("x-request-id");
  if (given == context.client_metadata().end()) return RequestIdFrom("");
  return RequestIdFrom({given->second.data(), given->second.size()});
}

}  // namespace

Service::Service(const DaemonOptions& options, Engine& engine, Activity& activity)
    : Router(options), options_(options), engine_(engine), activity_(activity) {}

v1::Reply Service::CompileFor(const RpcCall& rpc, const v1::Request& request, Caller& caller) {
  const Call call{request, caller, rpc.peer.tenant, rpc.peer.client};
  v1::Reply reply = engine_.compiler().Compile(call);
  reply.set_request_id(RequestIdOf(rpc.context));
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - call.start;
  engine_.metrics().Observe(reply, time);
  LogRequest({request, reply, call.tenant.name, call.client, time});
  return reply;
}

absl::Status Service::Compile(RpcCall& rpc, const v1::Request& request, v1::Reply& reply) {
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();
  UnaryCaller caller(rpc.context);
  reply = CompileFor(rpc, request, caller);
  const bool outcome = !reply.has_error() || reply.error().kind() == v1::ERROR_KIND_COMPILE_ERROR;
  return outcome ? absl::OkStatus() : ToStatus(reply.error());
}

absl::Status Service::CompileStream(RpcCall& rpc) {
  // The reservation is released after each request, so that an idle stream holds none.
  for (grpc::ByteBuffer bytes; rpc.stream.Read(&bytes); rpc.pending_bytes.reset()) {
    CUBIND_RETURN_IF_ERROR(IdentifyAgain(rpc));
    const Activity::Work work(activity_);
    if (!work.accepted()) return Draining();
    StreamCaller caller(rpc, options_, activity_, engine_.CountersOf(rpc.peer.tenant));
    CUBIND_ASSIGN_OR_RETURN(v1::Reply reply, ServeOnStream(rpc, bytes, caller));
    if (reply.error().kind() == v1::ERROR_KIND_OVERLOADED) {
      reply.mutable_error()->set_retry_after_ms(RetryAfter().count());
    }
    CUBIND_RETURN_IF_ERROR(caller.Finish(std::move(reply)));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Reply> Service::ServeOnStream(RpcCall& rpc, grpc::ByteBuffer& bytes,
                                                 Caller& caller) {
  v1::ClientMessage message;
  if (const absl::Status taken = CheckAndParse(rpc, bytes, message); !taken.ok()) {
    bytes.Clear();
    v1::Reply refusal;
    *refusal.mutable_error() = ToError(taken);
    engine_.CountersOf(rpc.peer.tenant).CountReply(refusal);
    engine_.metrics().Observe(refusal, {});
    return refusal;
  }
  if (!message.has_request()) return InvalidRequest("an Answer needs a Question");
  return CompileFor(rpc, message.request(), caller);
}

absl::Status Service::Capabilities(RpcCall& /*rpc*/, const v1::CapabilitiesRequest& request,
                                   v1::CapabilitiesReply& reply) {
  reply = engine_.compiler().Capabilities(request);
  *reply.mutable_limits() = options_.limits.ToMessage();
  return absl::OkStatus();
}

absl::Status Service::Stats(RpcCall& rpc, const v1::StatsRequest& /*request*/,
                            v1::StatsReply& reply) {
  const Peer& peer = rpc.peer;
  reply = peer.owner || options_.single_tenant ? engine_.Stats() : engine_.StatsOf(peer.tenant);
  engine_.compiler().ReportKernels(peer.tenant, reply);
  if (peer.owner) reply.set_cache_folder(options_.cache_dir);
  return absl::OkStatus();
}

absl::Status Service::RecentMisses(RpcCall& rpc, const v1::RecentMissesRequest& request,
                                   v1::RecentMissesReply& reply) {
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();
  UnaryCaller caller(rpc.context);
  CUBIND_ASSIGN_OR_RETURN(reply, engine_.compiler().RecentMisses(request, rpc.peer.tenant, caller));
  return absl::OkStatus();
}

absl::Status Service::ClearMemory(RpcCall& /*rpc*/, const v1::ClearMemoryRequest& /*request*/,
                                  v1::ClearMemoryReply& /*reply*/) {
  engine_.ClearMemory();
  return absl::OkStatus();
}

absl::Status Service::AddToolkit(RpcCall& /*rpc*/, const v1::AddToolkitRequest& request,
                                 v1::ToolkitInfo& reply) {
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();
  CUBIND_ASSIGN_OR_RETURN(const ToolkitPtr toolkit, engine_.toolkits().Add(request.path()));
  reply = Describe(*toolkit);
  return absl::OkStatus();
}

absl::Status Service::Flush(RpcCall& /*rpc*/, const v1::FlushRequest& /*request*/,
                            v1::FlushReply& reply) {
  reply = engine_.shared().Flush();
  return absl::OkStatus();
}

absl::Status Service::Stop(RpcCall& /*rpc*/, const v1::StopRequest& /*request*/,
                           v1::StopReply& reply) {
  const Activity::Work work(activity_);
  reply.set_pid(getpid());
  if (work.accepted()) kill(getpid(), SIGTERM);
  return absl::OkStatus();
}

}  // namespace cubind
