#include "server/artifacts/artifact_exchange.h"

#include <chrono>
#include <memory>
#include <utility>

#include "common/records/records.h"

namespace cubind {
namespace {

// If two clients in a row store nothing, the kernel probably does not compile. The rest then stop
// waiting, or each rank would fail only after all those before it had.
constexpr int kMostTurnsAwaited = 2;

Digest DigestOfArtifact(const Tenant& tenant, const v1::ArtifactKey& key) {
  KeyWriter writer("cubind artifact 1");
  writer.Add("tenant", tenant.PrivateName())
      .Add("kind", key.kind())
      .Add("name", key.name())
      .Add("hash", key.hash());
  // Device code from a stranger's cache is copied into the trusted tiers. Because the mark is in
  // the Key, no reader of host code can find it there.
  if (key.code() != v1::ArtifactKey::CODE_UNMARKED) writer.Add("code", absl::StrCat(key.code()));
  if (key.piece()) writer.Add("piece", "1");
  return writer.Finish();
}

SetPtr SetOfVariant(const std::string& variant) {
  const auto set = std::make_shared<NamedSet>();
  set->lookups.set_variant(variant);
  set->digest = Digest::Of(ToRecord(set->lookups));
  return set;
}

}  // namespace

ArtifactExchange::ArtifactExchange(Services& services, Workspace& workspace, Caller& caller,
                                   const Tenant& tenant, const v1::ArtifactKey& key,
                                   ResultCache* other_cache)
    : services_(services),
      workspace_(workspace),
      cache_(other_cache != nullptr ? *other_cache : workspace.cache()),
      caller_(caller),
      tenant_(tenant),
      key_(key),
      code_(key.code() == v1::ArtifactKey::CODE_DEVICE ? CodeKind::kDevice : CodeKind::kHost),
      digest_(DigestOfArtifact(tenant, key)),
      set_(SetOfVariant(key.variant())),
      entry_key_(EntryKey(digest_, set_->digest)) {}

std::vector<std::string> ArtifactExchange::Variants() {
  std::vector<std::string> names;
  for (const SetPtr& set : cache_.AllSetsOf(digest_, kMostVariants)) {
    names.push_back(set->lookups.variant());
  }
  return names;
}

bool ArtifactExchange::Look(ResultCache::Reach reach) {
  const std::optional<Outcome> outcome = cache_.FindWith(digest_, set_, code_, reach);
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
  EndTurn();
  return true;
}

ArtifactExchange::Found ArtifactExchange::Fetch() {
  Look(ResultCache::Reach::kShared);
  return std::move(found_);
}

absl::Status ArtifactExchange::TakeTurnOrWait() {
  const Flights::Membership member = workspace_.flights().JoinOrLead(entry_key_, {});
  if (member.leader) turn_ = member.flight;
  waited_ |= !member.leader;
  while (!member.leader && !member.flight->AwaitEndBriefly()) {
    CUBIND_RETURN_IF_ERROR(caller_.Check());
    // The daemon cannot kill a frozen client as it does a worker, so it takes the turn away.
    if (member.flight->age() > services_.options.compile_timeout) {
      workspace_.flights().End(entry_key_, member.flight);
    }
  }
  return absl::OkStatus();
}

void ArtifactExchange::EndTurn() {
  if (turn_ != nullptr) workspace_.flights().End(entry_key_, std::exchange(turn_, nullptr));
}

absl::StatusOr<ArtifactExchange::Found> ArtifactExchange::FetchOrTakeTurn() {
  using enum ResultCache::Reach;
  Look(kLocal);
  for (int awaited = 0; !found_ && turn_ == nullptr && awaited < kMostTurnsAwaited; ++awaited) {
    CUBIND_RETURN_IF_ERROR(TakeTurnOrWait());
    // Only the client that has the turn asks the shared caches.
    Look(turn_ == nullptr ? kLocal : kShared);
  }
  if (turn_ != nullptr) {
    CUBIND_ASSIGN_OR_RETURN(lease_, services_.shared.AwaitTurn(
                                        entry_key_, [&] { return Look(kShared); },
                                        [&] { return caller_.Check(); }, code_));
  }
  return std::move(found_);
}

absl::Status ArtifactExchange::Store(const v1::ArtifactRequest& request) {
  const v1::Artifact& artifact = request.upload();
  CUBIND_RETURN_IF_ERROR(CheckArtifact(artifact, key_));
  for (const v1::ArtifactFile& file : artifact.files()) {
    CUBIND_RETURN_IF_ERROR(
        services_.options.limits.CheckFile(key_.name() + "." + file.suffix(), file.data().size()));
  }
  const auto entry = std::make_shared<v1::Entry>();
  entry->set_key(digest_.bytes());
  entry->set_set_digest(set_->digest.bytes());
  entry->set_compile_micros(request.compile_micros());
  PutArtifact(artifact, *entry);
  const Outcome outcome{entry, set_};
  // A large file's pieces arrive faster than a shared cache takes them, and none may be dropped.
  if (key_.piece()) services_.shared.AwaitRoom(std::chrono::seconds(1));
  services_.shared.Publish(ToShare(digest_, outcome), std::exchange(lease_, nullptr));
  cache_.Keep(digest_, outcome);
  EndTurn();
  if (!key_.piece())
    workspace_.stores().recipes().Keep(RecipeOf(request, digest_, tenant_), *entry);
  return absl::OkStatus();
}

}  // namespace cubind
