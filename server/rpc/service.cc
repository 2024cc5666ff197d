#include "server/rpc/service.h"

#include <unistd.h>

#include <csignal>

#include "common/plan/error_kind.h"
#include "common/base/text.h"
#include "server/rpc/monitor/log.h"
#include "server/rpc/callers.h"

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
    : Router(options), options_(options), engine_(engine), activity_(activity) {
  Route("Compile", Right::kAnyone, &Service::Compile);
  RouteStream("CompileStream", Right::kAnyone,
              [this](Visit& visit) { return CompileStream(visit); });
  Route("Capabilities", Right::kAnyone, &Service::Capabilities);
  Route("Stats", Right::kAnyone, &Service::Stats);
  Route("RecentMisses", Right::kAnyone, &Service::RecentMisses);
  Route("ClearMemory", Right::kOwner, &Service::ClearMemory);
  Route("AddToolkit", Right::kOwner, &Service::AddToolkit);
  Route("Flush", Right::kAnyone, &Service::Flush);
  Route("Stop", Right::kOwner, &Service::Stop);
}

v1::Reply Service::CompileFor(const Visit& visit, const v1::Request& request, Caller& caller) {
  const Call call{request, caller, visit.peer.tenant, visit.peer.client};
  v1::Reply reply = engine_.compiler().Compile(call);
  reply.set_request_id(RequestIdOf(visit.context));
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - call.start;
  engine_.metrics().Observe(reply, time);
  LogRequest({request, reply, call.tenant.name, call.client, time});
  return reply;
}

absl::Status Service::Compile(Visit& visit, const v1::Request& request, v1::Reply& reply) {
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();
  UnaryCaller caller(visit.context);
  reply = CompileFor(visit, request, caller);
  const bool outcome = !reply.has_error() || reply.error().kind() == v1::ERROR_KIND_COMPILE_ERROR;
  return outcome ? absl::OkStatus() : ToStatus(reply.error());
}

absl::Status Service::CompileStream(Visit& visit) {
  // An idle stream keeps none of its last request's memory.
  for (grpc::ByteBuffer bytes; visit.stream.Read(&bytes); visit.pending_bytes.reset()) {
    CUBIND_RETURN_IF_ERROR(IdentifyAgain(visit));
    const Activity::Work work(activity_);
    if (!work.accepted()) return Draining();
    StreamCaller caller(visit, options_, activity_, engine_.CountersOf(visit.peer.tenant));
    CUBIND_ASSIGN_OR_RETURN(v1::Reply reply, ServeOnStream(visit, bytes, caller));
    if (reply.error().kind() == v1::ERROR_KIND_OVERLOADED) {
      reply.mutable_error()->set_retry_after_ms(RetryAfter().count());
    }
    CUBIND_RETURN_IF_ERROR(caller.Finish(std::move(reply)));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Reply> Service::ServeOnStream(Visit& visit, grpc::ByteBuffer& bytes,
                                                 Caller& caller) {
  v1::ClientMessage message;
  if (const absl::Status taken = Take(visit, bytes, message); !taken.ok()) {
    bytes.Clear();
    v1::Reply refusal;
    *refusal.mutable_error() = ToError(taken);
    engine_.CountersOf(visit.peer.tenant).CountReply(refusal);
    engine_.metrics().Observe(refusal, {});
    return refusal;
  }
  if (!message.has_request()) return InvalidRequest("an Answer needs a Question");
  return CompileFor(visit, message.request(), caller);
}

absl::Status Service::Capabilities(Visit& /*visit*/, const v1::CapabilitiesRequest& request,
                                   v1::CapabilitiesReply& reply) {
  reply = engine_.compiler().Capabilities(request);
  *reply.mutable_limits() = options_.limits.ToMessage();
  return absl::OkStatus();
}

absl::Status Service::Stats(Visit& visit, const v1::StatsRequest& /*request*/,
                            v1::StatsReply& reply) {
  const Peer& peer = visit.peer;
  reply = peer.owner || options_.single_tenant ? engine_.Stats() : engine_.StatsOf(peer.tenant);
  engine_.compiler().ReportKernels(peer.tenant, reply);
  if (peer.owner) reply.set_cache_folder(options_.cache_dir);
  return absl::OkStatus();
}

absl::Status Service::RecentMisses(Visit& visit, const v1::RecentMissesRequest& request,
                                   v1::RecentMissesReply& reply) {
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();
  UnaryCaller caller(visit.context);
  CUBIND_ASSIGN_OR_RETURN(reply,
                          engine_.compiler().RecentMisses(request, visit.peer.tenant, caller));
  return absl::OkStatus();
}

absl::Status Service::ClearMemory(Visit& /*visit*/, const v1::ClearMemoryRequest& /*request*/,
                                  v1::ClearMemoryReply& /*reply*/) {
  engine_.ClearMemory();
  return absl::OkStatus();
}

absl::Status Service::AddToolkit(Visit& /*visit*/, const v1::AddToolkitRequest& request,
                                 v1::ToolkitInfo& reply) {
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();
  CUBIND_ASSIGN_OR_RETURN(const ToolkitPtr toolkit, engine_.toolkits().Add(request.path()));
  reply = Describe(*toolkit);
  return absl::OkStatus();
}

absl::Status Service::Flush(Visit& /*visit*/, const v1::FlushRequest& /*request*/,
                            v1::FlushReply& reply) {
  reply = engine_.shared().Flush();
  return absl::OkStatus();
}

absl::Status Service::Stop(Visit& /*visit*/, const v1::StopRequest& /*request*/,
                           v1::StopReply& reply) {
  const Activity::Work work(activity_);
  reply.set_pid(getpid());
  if (work.accepted()) kill(getpid(), SIGTERM);
  return absl::OkStatus();
}

}  // namespace cubind
