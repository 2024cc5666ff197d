#include "server/rpc/service.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>

#include "common/error_kind.h"
#include "common/text.h"

namespace cubind {
namespace {

absl::Status Draining() { return Unavailable("the daemon is stopping"); }

// Messages of errors quote the source, so only their kinds are logged.
void LogReply(const Call& call, const v1::Reply& reply) {
  const bool routine = reply.cache() != v1::CACHE_TIER_MISS &&
                       (!reply.has_error() || reply.error().kind() == v1::ERROR_KIND_NOT_CACHED);
  const auto level = routine ? spdlog::level::debug : spdlog::level::info;
  if (!spdlog::should_log(level)) return;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - call.start;
  spdlog::log(level, "{} for {}: {} in {:.3f} s", Quoted(call.request.name()), call.client,
              reply.has_error() ? NameOf(reply.error().kind()) : NameOf(reply.cache()),
              time.count());
}

}  // namespace

grpc::Status Service::Admit(grpc::ServerContext& context, Right right,
                            const Handler& handler) const {
  const auto run = [&]() -> absl::Status {
    CUBIND_ASSIGN_OR_RETURN(const Peer peer, IdentifyPeer(context.peer(), options_));
    // A connection's descriptor can pass to another user only after its calls are cancelled.
    if (context.IsCancelled()) return Cancelled("the client left");
    if (right == Right::kOwner && !peer.owner) {
      return Unauthorized("only the daemon's own user may do that, on a Unix socket");
    }
    return handler(peer);
  };
  const absl::Status status = run();
  return {static_cast<grpc::StatusCode>(status.code()), EscapeInvalidUtf8(status.message())};
}

v1::Reply Service::CompileFor(const Peer& peer, const v1::Request& request, Caller& caller) {
  const Call call{request, caller, peer.tenant, peer.client};
  v1::Reply reply = engine_.compiler().Compile(call);
  LogReply(call, reply);
  return reply;
}

grpc::Status Service::Compile(grpc::ServerContext* context, const v1::Request* request,
                              v1::Reply* reply) {
  return Admit(*context, Right::kAnyone, [&](const Peer& peer) {
    const Activity::Work work(activity_);
    if (!work.accepted()) return Draining();
    UnaryCaller caller(*context);
    *reply = CompileFor(peer, *request, caller);
    const bool outcome =
        !reply->has_error() || reply->error().kind() == v1::ERROR_KIND_COMPILE_ERROR;
    return outcome ? absl::OkStatus() : ToStatus(reply->error());
  });
}

grpc::Status Service::CompileStream(grpc::ServerContext* context, Stream* stream) {
  return Admit(*context, Right::kAnyone, [&](const Peer& peer) {
    // A new message each time, so that an idle stream does not keep its last request's memory.
    for (v1::ClientMessage message; stream->Read(&message); message = {}) {
      if (!message.has_request()) return InvalidRequest("an Answer needs a Question");
      const Activity::Work work(activity_);
      if (!work.accepted()) return Draining();
      StreamCaller caller(*context, *stream, activity_, engine_.counters());
      CUBIND_RETURN_IF_ERROR(caller.Finish(CompileFor(peer, message.request(), caller)));
    }
    return absl::OkStatus();
  });
}

grpc::Status Service::Capabilities(grpc::ServerContext* context,
                                   const v1::CapabilitiesRequest* request,
                                   v1::CapabilitiesReply* reply) {
  return Admit(*context, Right::kAnyone, [&](const Peer&) {
    *reply = engine_.compiler().Capabilities(*request);
    return absl::OkStatus();
  });
}

grpc::Status Service::Stats(grpc::ServerContext* context, const v1::StatsRequest* /*request*/,
                            v1::StatsReply* reply) {
  return Admit(*context, Right::kAnyone, [&](const Peer& peer) {
    *reply = engine_.Stats();
    if (peer.owner) reply->set_cache_folder(options_.cache_dir);
    return absl::OkStatus();
  });
}

grpc::Status Service::RecentMisses(grpc::ServerContext* context,
                                   const v1::RecentMissesRequest* request,
                                   v1::RecentMissesReply* reply) {
  return Admit(*context, Right::kAnyone, [&](const Peer& peer) {
    const Activity::Work work(activity_);
    if (!work.accepted()) return Draining();
    UnaryCaller caller(*context);
    CUBIND_ASSIGN_OR_RETURN(*reply, engine_.compiler().RecentMisses(*request, peer.tenant, caller));
    return absl::OkStatus();
  });
}

grpc::Status Service::ClearMemory(grpc::ServerContext* context,
                                  const v1::ClearMemoryRequest* /*request*/,
                                  v1::ClearMemoryReply* /*reply*/) {
  return Admit(*context, Right::kOwner, [&](const Peer&) {
    engine_.ClearMemory();
    return absl::OkStatus();
  });
}

grpc::Status Service::AddToolkit(grpc::ServerContext* context, const v1::AddToolkitRequest* request,
                                 v1::ToolkitInfo* reply) {
  return Admit(*context, Right::kOwner, [&](const Peer&) {
    const Activity::Work work(activity_);
    if (!work.accepted()) return Draining();
    CUBIND_ASSIGN_OR_RETURN(const ToolkitPtr toolkit, engine_.toolkits().Add(request->path()));
    *reply = Describe(*toolkit);
    return absl::OkStatus();
  });
}

grpc::Status Service::Stop(grpc::ServerContext* context, const v1::StopRequest* /*request*/,
                           v1::StopReply* reply) {
  return Admit(*context, Right::kOwner, [&](const Peer&) {
    const Activity::Work work(activity_);
    reply->set_pid(getpid());
    if (work.accepted()) kill(getpid(), SIGTERM);
    return absl::OkStatus();
  });
}

}  // namespace cubind
