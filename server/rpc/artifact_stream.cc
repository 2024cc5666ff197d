// Service::ArtifactStream: the messages of artifact.proto, and who may upload.
#include <chrono>

#include "server/artifacts/artifact_exchange.h"
#include "server/rpc/callers.h"
#include "server/rpc/service.h"

namespace cubind {
namespace {

// The caller of an ArtifactStream, who is asked for no files, and hears of a long wait.
class ArtifactCaller final : public UnaryCaller {
 public:
  ArtifactCaller(RpcCall& rpc, Activity& activity)
      : UnaryCaller(rpc.context), rpc_(rpc), activity_(activity) {}

  absl::Status Check() override {
    CUBIND_RETURN_IF_ERROR(UnaryCaller::Check());
    if (Turns::Clock::now() - last_sent_ < std::chrono::seconds(1)) return absl::OkStatus();
    v1::ArtifactReply waiting;
    waiting.mutable_waiting();
    return Send(waiting);
  }

  absl::Status Send(const v1::ArtifactReply& reply) {
    const Activity::ClientWait wait(activity_, [this] { rpc_.context.TryCancel(); });
    last_sent_ = Turns::Clock::now();
    return WriteMessage(rpc_.stream, reply) ? absl::OkStatus() : Cancelled("the client left");
  }

 private:
  RpcCall& rpc_;
  Activity& activity_;
  Turns::Clock::time_point last_sent_ = Turns::Clock::now();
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

}  // namespace

absl::Status Service::ArtifactStream(RpcCall& rpc) {
  grpc::ByteBuffer bytes;
  v1::ArtifactRequest opening;
  if (!rpc.stream.Read(&bytes)) return absl::OkStatus();
  CUBIND_RETURN_IF_ERROR(CheckAndParse(rpc, bytes, opening));
  if (!opening.has_fetch()) return InvalidRequest("an ArtifactStream must begin with a fetch");
  CUBIND_RETURN_IF_ERROR(CheckArtifactKey(opening.fetch()));
  const Activity::Work work(activity_);
  if (!work.accepted()) return Draining();

  const Tenant tenant = rpc.peer.tenant;
  CUBIND_ASSIGN_OR_RETURN(Workspace* const workspace, compiler_.tenants().WorkspaceOf(tenant));
  ArtifactCaller caller(rpc, activity_);
  ArtifactExchange exchange(compiler_.services(), *workspace, turns_, caller, tenant,
                            opening.fetch());
  Counters& counters = compiler_.tenants().CountersOf(tenant);
  const char* const refusal = WhyNoUploads(options_, rpc.peer);
  ArtifactExchange::Found found;
  v1::ArtifactStats counts;
  // Everyone trusts the daemon's owner, so the owner's guests are served its Artifacts too.
  const bool guest_of_owner = tenant.name.empty() && !tenant.guest.empty();
  if (guest_of_owner) {
    ArtifactExchange owners(compiler_.services(), *workspace, turns_, caller, Tenant(),
                            opening.fetch());
    CUBIND_ASSIGN_OR_RETURN(found, owners.Fetch());
    counts = owners.TakeCounts();
  }
  if (!found && !(guest_of_owner && rpc.peer.anonymous)) {
    CUBIND_ASSIGN_OR_RETURN(found,
                            refusal == nullptr ? exchange.FetchOrTakeTurn() : exchange.Fetch());
    counts = exchange.TakeCounts();
  }
  v1::ArtifactReply reply;
  if (found) {
    *reply.mutable_found() = *std::move(found);
  } else if (refusal != nullptr) {
    reply.mutable_absent()->set_reason(refusal);
    counts.set_refusals(1);
  } else {
    reply.mutable_turn();
  }
  counters.CountArtifacts(counts);
  CUBIND_RETURN_IF_ERROR(caller.Send(reply));
  // The read lasts as long as the client's compile. It ends at once if the client gives up or dies.
  if (!reply.has_turn() || !rpc.stream.Read(&bytes)) return absl::OkStatus();

  CUBIND_RETURN_IF_ERROR(IdentifyAgain(rpc));
  v1::ArtifactRequest closing;
  absl::Status stored = CheckAndParse(rpc, bytes, closing);
  if (stored.ok()) {
    stored = closing.has_upload() ? exchange.Store(closing.upload())
                                  : InvalidRequest("a Turn must be answered with an upload");
  }
  counts = exchange.TakeCounts();
  if (!stored.ok()) counts.set_refusals(1);
  counters.CountArtifacts(counts);
  CUBIND_RETURN_IF_ERROR(stored);
  reply.mutable_stored();
  return caller.Send(reply);
}

}  // namespace cubind
