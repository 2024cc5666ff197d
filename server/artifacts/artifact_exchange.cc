#include "server/artifacts/artifact_exchange.h"

#include <memory>
#include <utility>

#include "common/records/records.h"
#include "server/compile/code_kinds.h"

namespace cubind {
namespace {

// If two clients in a row store nothing, the kernel probably does not compile. The rest then stop
// waiting, or each rank would fail only after all those before it had.
constexpr int kMostTurnsAwaited = 2;

Digest DigestOfArtifact(const Tenant& tenant, const v1::ArtifactKey& key) {
  return KeyWriter("cubind artifact 1")
      .Add("tenant", tenant.PrivateName())
      .Add("kind", key.kind())
      .Add("name", key.name())
      .Add("hash", key.hash())
      .Finish();
}

}  // namespace

ArtifactExchange::ArtifactExchange(Services& services, Workspace& workspace, Turns& turns,
                                   Caller& caller, const Tenant& tenant, const v1::ArtifactKey& key)
    : services_(services),
      cache_(workspace.cache()),
      turns_(turns),
      caller_(caller),
      key_(key),
      digest_(DigestOfArtifact(tenant, key)) {}

absl::StatusOr<bool> ArtifactExchange::Look(ResultCache::Reach reach) {
  const Plan none;
  LookupSource files(none, caller_, services_.toolkit_files, 0);
  absl::flat_hash_set<Digest> mismatched;
  CUBIND_ASSIGN_OR_RETURN(const std::optional<Outcome> outcome,
                          cache_.Find(digest_, CodeKindOf(key_), files, mismatched, reach));
  if (!outcome) return false;
  std::optional<v1::Artifact> artifact = ArtifactIn(*outcome->entry);
  if (!artifact || !CheckArtifact(*artifact, key_).ok()) return false;
  // It may be older than the shared caches, or have been made while they were down.
  if (outcome->tier == v1::CACHE_TIER_DISK) {
    services_.shared.Publish(ToShare(digest_, *outcome), nullptr);
  }
  v1::ArtifactReply::Found& found = found_.emplace();
  *found.mutable_artifact() = *std::move(artifact);
  found.set_compile_micros(outcome->entry->compile_micros());
  return true;
}

ArtifactExchange::Found ArtifactExchange::CountAndTakeFound() {
  if (found_) {
    counts_.set_hits(1);
    counts_.set_saved_seconds(1e-6 * static_cast<double>(found_->compile_micros()));
    turn_.reset();
  } else {
    counts_.set_misses(1);
  }
  return std::move(found_);
}

absl::StatusOr<ArtifactExchange::Found> ArtifactExchange::Fetch() {
  CUBIND_RETURN_IF_ERROR(Look(ResultCache::Reach::kShared).status());
  return CountAndTakeFound();
}

absl::StatusOr<ArtifactExchange::Found> ArtifactExchange::FetchOrTakeTurn() {
  const auto tick = [&] { return caller_.Check(); };
  const auto look_everywhere = [&] { return Look(ResultCache::Reach::kShared); };
  CUBIND_RETURN_IF_ERROR(Look(ResultCache::Reach::kLocal).status());
  for (int awaited = 0; !found_ && turn_ == nullptr && awaited < kMostTurnsAwaited; ++awaited) {
    CUBIND_ASSIGN_OR_RETURN(turn_, turns_.TakeOrWait(digest_, tick));
    if (turn_ == nullptr) counts_.set_waits(1);
    // Only the client that has the turn asks the shared caches.
    CUBIND_RETURN_IF_ERROR(
        (turn_ == nullptr ? Look(ResultCache::Reach::kLocal) : look_everywhere()).status());
  }
  if (!found_ && turn_ != nullptr) {
    CUBIND_ASSIGN_OR_RETURN(
        lease_, services_.shared.AwaitTurn(digest_, look_everywhere, tick, CodeKindOf(key_)));
  }
  turn_began_ = Turns::Clock::now();
  return CountAndTakeFound();
}

absl::Status ArtifactExchange::Store(const v1::Artifact& artifact) {
  const Limits& limits = services_.options.limits;
  CUBIND_RETURN_IF_ERROR(CheckArtifact(artifact, key_));
  uint64_t bytes = 0;
  for (const v1::ArtifactFile& file : artifact.files()) {
    CUBIND_RETURN_IF_ERROR(limits.CheckFile(key_.name() + "." + file.suffix(), file.data().size()));
    bytes += file.data().size();
  }

  const auto set = std::make_shared<NamedSet>();
  set->digest = Digest::Of(ToRecord(set->lookups));
  const auto entry = std::make_shared<v1::Entry>();
  entry->set_key(digest_.bytes());
  entry->set_set_digest(set->digest.bytes());
  entry->set_compile_micros((Turns::Clock::now() - turn_began_) / std::chrono::microseconds(1));
  PutArtifact(artifact, *entry);
  const Outcome outcome{entry, set};
  services_.shared.Publish(ToShare(digest_, outcome), std::exchange(lease_, nullptr));
  cache_.Keep(digest_, outcome);
  turn_.reset();
  counts_.set_uploads(1);
  counts_.set_uploaded_bytes(bytes);
  return absl::OkStatus();
}

}  // namespace cubind
