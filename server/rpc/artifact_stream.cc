// Service::ArtifactStream: the messages of artifact.proto, and who may upload.
#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "server/artifacts/artifact_exchange.h"
#include "server/rpc/callers.h"
#include "server/rpc/service.h"

namespace cubind {
namespace {

using Clock = std::chrono::steady_clock;

// The caller of an ArtifactStream, who is asked for no files, and hears of a long wait.
class ArtifactCaller final : public UnaryCaller {
 public:
  ArtifactCaller(RpcCall& rpc, Activity& activity)
      : UnaryCaller(rpc.context), rpc_(rpc), activity_(activity) {}

  absl::Status Check() override {
    CUBIND_RETURN_IF_ERROR(UnaryCaller::Check());
    if (Clock::now() - last_sent_ < std::chrono::seconds(1)) return absl::OkStatus();
    v1::ArtifactReply waiting;
    waiting.mutable_waiting();
    return Send(waiting);
  }

  absl::Status Send(const v1::ArtifactReply& reply) {
    const Activity::ClientWait wait(activity_, [this] { rpc_.context.TryCancel(); });
    last_sent_ = Clock::now();
    return WriteMessage(rpc_.stream, reply) ? absl::OkStatus() : Cancelled("the client left");
  }

 private:
  RpcCall& rpc_;
  Activity& activity_;
  Clock::time_point last_sent_ = Clock::now();
};

// Null if the peer may upload.
const char* WhyNoUploads(const DaemonOptions& options, const Peer& peer) {
  if (options.no_uploads) return "the daemon runs with --no-uploads";
  if (peer.anonymous) {
    return "an upload needs a token, a client certificate or a Unix socket, and from another "
           "container a guest's secret";
  }
  return nullptr;
}

const v1::ArtifactKey& KeyOf(const v1::ArtifactRequest& request) {
  if (request.has_upload()) return request.upload().key();
  if (request.has_list()) return request.list();
  return request.has_fetch() ? request.fetch() : request.fetch_now();
}

// Answers one request, and after a Turn the upload that follows it.
struct ArtifactAnswerer {
  Services& services;
  Workspace& workspace;
  Counters& counters;
  ArtifactCaller& caller;
  const v1::ArtifactKey& key;
  const Tenant tenant;
  const bool anonymous;
  const char* const refusal;
  const Tenant owner{};
  ArtifactExchange own{services, workspace, caller, tenant, key};

  // Everyone trusts the daemon's owner, so the owner's guests are served its Artifacts too.
  bool IsGuestOfOwner() const { return tenant.name.empty() && !tenant.guest.empty(); }
  bool HasOwnArtifacts() const { return !(IsGuestOfOwner() && anonymous); }
  // Any tenant is served those in a read-only cache that every user may read.
  bool SeesOwners() const { return IsGuestOfOwner() || workspace.public_cache() != nullptr; }
  ArtifactExchange Owners() {
    return {services, workspace, caller, owner, key, workspace.public_cache()};
  }

  v1::ArtifactReply List() {
    v1::ArtifactReply reply;
    auto& names = *reply.mutable_variants()->mutable_names();
    const auto add = [&](const std::vector<std::string>& more) {
      for (const std::string& name : more) {
        if (std::ranges::count(names, name) == 0) *names.Add() = name;
      }
    };
    if (SeesOwners()) add(Owners().Variants());
    if (HasOwnArtifacts()) add(own.Variants());
    v1::ArtifactStats counts;
    counts.set_misses(names.empty() ? 1 : 0);
    counters.CountArtifacts(counts);
    return reply;
  }

  absl::StatusOr<v1::ArtifactReply> Fetch(bool wants_turn) {
    const bool takes_turn = wants_turn && refusal == nullptr;
    ArtifactExchange::Found found = SeesOwners() ? Owners().Fetch() : std::nullopt;
    if (!found && HasOwnArtifacts()) {
      CUBIND_ASSIGN_OR_RETURN(found, takes_turn ? own.FetchOrTakeTurn() : own.Fetch());
    }
    v1::ArtifactReply reply;
    v1::ArtifactStats counts;
    counts.set_waits(own.waited() ? 1 : 0);
    if (found) {
      counts.set_hits(1);
      counts.set_saved_seconds(1e-6 * static_cast<double>(found->compile_micros()));
      reply.set_entry_key(own.entry_key().bytes());
      *reply.mutable_found() = *std::move(found);
    } else {
      counts.set_misses(1);
      counts.set_refusals(refusal == nullptr ? 0 : 1);
      if (takes_turn) reply.mutable_turn();
      if (!takes_turn) reply.mutable_absent()->set_reason(refusal == nullptr ? "" : refusal);
    }
    if (!key.piece()) counters.CountArtifacts(counts);
    return reply;
  }

  // `received` says whether the request could be read.
  absl::StatusOr<v1::ArtifactReply> Store(const absl::Status& received,
                                          const v1::ArtifactRequest& request) {
    const absl::Status stored = !received.ok()       ? received
                                : refusal != nullptr ? Unauthorized(refusal)
                                : !request.has_upload()
                                    ? InvalidRequest("a Turn must be answered with an upload")
                                    : own.Store(request);
    v1::ArtifactStats counts;
    counts.set_refusals(stored.ok() ? 0 : 1);
    counts.set_uploads(stored.ok() && !key.piece() ? 1 : 0);
    for (const v1::ArtifactFile& file : request.upload().files()) {
      if (stored.ok()) counts.set_uploaded_bytes(counts.uploaded_bytes() + file.data().size());
    }
    counters.CountArtifacts(counts);
    CUBIND_RETURN_IF_ERROR(stored);
    v1::ArtifactReply reply;
    reply.mutable_stored();
    reply.set_entry_key(own.entry_key().bytes());
    return reply;
  }
};

}  // namespace

absl::Status Service::ArtifactStream(RpcCall& rpc) {
  // The reservation is released after each request, so that an idle call holds none.
  for (grpc::ByteBuffer bytes; rpc.stream.Read(&bytes); rpc.pending_bytes.reset()) {
    CUBIND_RETURN_IF_ERROR(admission_.IdentifyAgain(rpc));
    v1::ArtifactRequest request;
    CUBIND_RETURN_IF_ERROR(admission_.CheckAndParse(rpc, bytes, request));
    const v1::ArtifactKey key = KeyOf(request);
    CUBIND_RETURN_IF_ERROR(CheckArtifactKey(key));
    const Activity::Work work(activity_);
    if (!work.accepted()) return Draining();

    const Tenant& tenant = rpc.peer.tenant;
    CUBIND_ASSIGN_OR_RETURN(Workspace* const workspace, compiler_.tenants().WorkspaceOf(tenant));
    ArtifactCaller caller(rpc, activity_);
    ArtifactAnswerer answerer{compiler_.services(),
                              *workspace,
                              compiler_.tenants().CountersOf(tenant),
                              caller,
                              key,
                              tenant,
                              rpc.peer.anonymous,
                              WhyNoUploads(options_, rpc.peer)};
    CUBIND_ASSIGN_OR_RETURN(v1::ArtifactReply reply, request.has_list() ? answerer.List()
                                                     : request.has_upload()
                                                         ? answerer.Store(absl::OkStatus(), request)
                                                         : answerer.Fetch(request.has_fetch()));
    if (!reply.absent().reason().empty()) LogRefusal(rpc, reply.absent().reason());
    CUBIND_RETURN_IF_ERROR(caller.Send(reply));
    if (reply.has_turn()) {
      const Clock::time_point began = Clock::now();
      // The read lasts as long as the client's compile. It ends at once if the client gives up or
      // dies.
      if (!rpc.stream.Read(&bytes)) break;
      CUBIND_RETURN_IF_ERROR(admission_.IdentifyAgain(rpc));
      const absl::Status received = admission_.CheckAndParse(rpc, bytes, request);
      request.set_compile_micros((Clock::now() - began) / std::chrono::microseconds(1));
      CUBIND_ASSIGN_OR_RETURN(reply, answerer.Store(received, request));
      CUBIND_RETURN_IF_ERROR(caller.Send(reply));
    }
    if (!request.keep_open()) break;
  }
  return absl::OkStatus();
}

}  // namespace cubind
