#include "server/rpc/service.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/text.h"
#include "common/cuda/discovery.h"
#include "common/plan/error_kind.h"
#include "server/rpc/callers.h"

namespace cubind {
namespace {

// The caller's x-request-id if it is fit for a log, or else a new id.
std::string RequestIdOf(const grpc::ServerContext& context) {
  const absl::string_view given = MetadataOf(context, "x-request-id");
  constexpr size_t kLongestId = 128;
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("-_.:", c); };
  if (!given.empty() && given.size() <= kLongestId && std::ranges::all_of(given, plain)) {
    return std::string(given);
  }
  thread_local std::mt19937_64 random(std::random_device{}() * 0x9E3779B97F4A7C15 +
                                      std::chrono::steady_clock::now().time_since_epoch().count());
  return absl::StrCat(absl::Hex(random(), absl::kZeroPad16));
}

// Loading a compiler runs its code, so only the daemon's owner may say where to find one.
absl::string_view ToolkitPlacesOf(const RpcCall& rpc) {
  return rpc.peer.adds_toolkits ? MetadataOf(rpc.context, kToolkitPlacesMetadata) : "";
}

}  // namespace

void LogRefusal(const RpcCall& rpc, absl::string_view cause) {
  spdlog::info("refused a call of {}: {}",
               rpc.peer.client.empty() ? "an unknown client" : rpc.peer.client,
               WithoutUsersText(cause));
}

grpc::Status Service::Finish(RpcCall& rpc, const absl::Status& status) const {
  if (!status.ok() && !absl::IsCancelled(status) && !rpc.is_logged)
    LogRefusal(rpc, status.message());
  if (absl::IsResourceExhausted(status)) {
    rpc.context.AddTrailingMetadata("grpc-retry-pushback-ms",
                                    absl::StrCat(TimeToRetry(compiler_.services()).count()));
  }
  return {static_cast<grpc::StatusCode>(status.code()), EscapeInvalidUtf8(status.message())};
}

v1::Reply Service::CompileFor(const RpcCall& rpc, const v1::Request& request, Caller& caller) {
  const Call given{.request = request,
                   .caller = caller,
                   .tenant = rpc.peer.tenant,
                   .client = rpc.peer.client,
                   .toolkit_places = ToolkitPlacesOf(rpc)};
  JobTracker::Watch job(jobs_, given);
  v1::Reply reply =
      job.quick() ? CompileQuickly(compiler_, job.call()) : compiler_.Compile(job.call());
  job.Answered(reply);
  if (request.has_source_text()) reply.set_log_text(EscapeInvalidUtf8(reply.log()));
  Report(rpc, request, reply, std::chrono::steady_clock::now() - given.start);
  return reply;
}

void Service::Report(const RpcCall& rpc, const v1::Request& request, v1::Reply& reply,
                     std::chrono::duration<double> time) {
  reply.set_request_id(RequestIdOf(rpc.context));
  // The caller now adds its Tool, and sends the request again.
  if (reply.error().lacks_tool() && rpc.peer.adds_toolkits) return;
  compiler_.tenants().CountersOf(rpc.peer.tenant).CountReply(reply);
  observe_({request, reply, rpc.peer.tenant.name, rpc.peer.client, time});
}

absl::Status Service::Compile(RpcCall& rpc, const v1::Request& request, v1::Reply& reply) {
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();
  UnaryCaller caller(rpc.context);
  reply = CompileFor(rpc, request, caller);
  rpc.is_logged = true;
  const bool outcome = !reply.has_error() || reply.error().kind() == v1::ERROR_KIND_COMPILE_ERROR;
  return outcome ? absl::OkStatus() : ToStatus(reply.error());
}

absl::Status Service::CompileStream(RpcCall& rpc) {
  // The reservation is released after each request, so that an idle stream holds none.
  for (grpc::ByteBuffer bytes; rpc.stream.Read(&bytes); rpc.pending_bytes.reset()) {
    CUBIND_RETURN_IF_ERROR(admission_.IdentifyAgain(rpc));
    const Activity::Work work(activity_);
    if (!work.accepted()) return Draining();
    StreamCaller caller(rpc, options_, activity_, compiler_.tenants().CountersOf(rpc.peer.tenant));
    CUBIND_ASSIGN_OR_RETURN(v1::Reply reply, ServeOnStream(rpc, bytes, caller));
    if (reply.error().kind() == v1::ERROR_KIND_OVERLOADED) {
      reply.mutable_error()->set_retry_after_ms(TimeToRetry(compiler_.services()).count());
    }
    CUBIND_RETURN_IF_ERROR(caller.Finish(std::move(reply)));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Reply> Service::ServeOnStream(RpcCall& rpc, grpc::ByteBuffer& bytes,
                                                 Caller& caller) {
  v1::ClientMessage message;
  if (const absl::Status taken = admission_.CheckAndParse(rpc, bytes, message); !taken.ok()) {
    bytes.Clear();
    v1::Reply refusal;
    *refusal.mutable_error() = ToError(taken);
    Report(rpc, v1::Request(), refusal, {});
    return refusal;
  }
  if (!message.has_request()) return InvalidRequest("an Answer needs a Question");
  return CompileFor(rpc, message.request(), caller);
}

absl::Status Service::Remember(RpcCall& rpc, const v1::RememberRequest& request,
                               v1::RememberReply& /*reply*/) {
  return jobs_.Remember(request, rpc.peer.tenant);
}

absl::Status Service::Capabilities(RpcCall& rpc, const v1::CapabilitiesRequest& request,
                                   v1::CapabilitiesReply& reply) {
  reply = compiler_.Capabilities(request, ToolkitPlacesOf(rpc));
  return absl::OkStatus();
}

absl::Status Service::Stats(RpcCall& rpc, const v1::StatsRequest& /*request*/,
                            v1::StatsReply& reply) {
  const Peer& peer = rpc.peer;
  reply = StatsOf(compiler_, peer.owner || options_.single_tenant ? nullptr : &peer.tenant);
  const absl::StatusOr<Workspace*> workspace = compiler_.tenants().WorkspaceOf(peer.tenant);
  if (workspace.ok()) (*workspace)->KernelCostsOf(peer.tenant)->Report(reply);
  if (!peer.owner) return absl::OkStatus();
  reply.set_cache_folder(options_.cache_dir);
  for (const std::string& folder : options_.read_only_caches) reply.add_read_only_caches(folder);
  return absl::OkStatus();
}

absl::Status Service::CountUncached(RpcCall& rpc, const v1::UncachedCalls& request,
                                    v1::CountUncachedReply& /*reply*/) {
  return compiler_.CountUncached(request, rpc.peer.tenant);
}

absl::Status Service::RecentMisses(RpcCall& rpc, const v1::RecentMissesRequest& request,
                                   v1::RecentMissesReply& reply) {
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();
  UnaryCaller caller(rpc.context);
  CUBIND_ASSIGN_OR_RETURN(reply, compiler_.RecentMisses(request, rpc.peer.tenant, caller));
  return absl::OkStatus();
}

absl::Status Service::ClearMemory(RpcCall& /*rpc*/, const v1::ClearMemoryRequest& /*request*/,
                                  v1::ClearMemoryReply& /*reply*/) {
  compiler_.tenants().ClearMemory();
  return absl::OkStatus();
}

absl::Status Service::AddToolkit(RpcCall& /*rpc*/, const v1::AddToolkitRequest& request,
                                 v1::ToolkitInfo& reply) {
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();
  CUBIND_ASSIGN_OR_RETURN(reply, compiler_.AddToolkit(request));
  return absl::OkStatus();
}

absl::Status Service::Flush(RpcCall& /*rpc*/, const v1::FlushRequest& /*request*/,
                            v1::FlushReply& reply) {
  ShareSequences();
  reply = compiler_.services().shared.Flush();
  if (on_flush_) on_flush_();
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
