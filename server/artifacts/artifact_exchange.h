#pragma once

#include <optional>
#include <utility>

#include "common/records/artifact.h"
#include "server/artifacts/turns.h"
#include "server/compile/workspace.h"

namespace cubind {

// One client's call about one Artifact: fetch it or, failing that, take the turn to make it and
// store it. Destroying this gives the turn up. It runs on the thread of the call.
class ArtifactExchange {
 public:
  using Found = std::optional<v1::ArtifactReply::Found>;

  // What the arguments refer to must outlive this. `key` must have passed CheckArtifactKey.
  ArtifactExchange(Services& services, Workspace& workspace, Turns& turns, Caller& caller,
                   const Tenant& tenant, const v1::ArtifactKey& key);

  // Looks in every cache, and waits for no other client.
  absl::StatusOr<Found> Fetch();

  // As Fetch, but waits while a client of this daemon or of another is making the Artifact. If the
  // result is empty, the caller should make it and call Store.
  absl::StatusOr<Found> FetchOrTakeTurn();

  // Fails if `artifact` breaks a rule or a limit.
  absl::Status Store(const v1::Artifact& artifact);

  // What has happened since the last call, for the daemon's counts.
  v1::ArtifactStats TakeCounts() { return std::exchange(counts_, {}); }

 private:
  // Sets `found_`, and returns whether it has a value.
  absl::StatusOr<bool> Look(ResultCache::Reach reach);
  Found CountAndTakeFound();

  Services& services_;
  ResultCache& cache_;
  Turns& turns_;
  Caller& caller_;
  const v1::ArtifactKey& key_;
  const Digest digest_;

  Found found_;
  Turns::Held turn_;
  LeasePtr lease_;
  Turns::Clock::time_point turn_began_;
  v1::ArtifactStats counts_;
};

}  // namespace cubind
