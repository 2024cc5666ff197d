#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/records/artifact.h"
#include "server/compile/workspace.h"

namespace cubind {

// One client's request about one Artifact. A client that has the turn to make the Artifact leads a
// Flight, which the others wait for. Destroying this gives the turn up. It runs on the thread of
// the call.
class ArtifactExchange {
 public:
  using Found = std::optional<v1::ArtifactReply::Found>;

  // What the arguments refer to must outlive this. `key` must have passed CheckArtifactKey.
  // `other_cache` is read in place of the workspace's.
  ArtifactExchange(Services& services, Workspace& workspace, Caller& caller, const Tenant& tenant,
                   const v1::ArtifactKey& key, ResultCache* other_cache = nullptr);
  ArtifactExchange(const ArtifactExchange&) = delete;
  ~ArtifactExchange() { EndTurn(); }

  // The names of the variants that any cache lists for the key.
  std::vector<std::string> Variants();

  // Looks in every cache, and waits for no other client.
  Found Fetch();

  // As Fetch, but waits while a client of this daemon or of another is making the Artifact. If the
  // result is empty, the caller should make it and call Store.
  absl::StatusOr<Found> FetchOrTakeTurn();

  // Fails if the request's upload breaks a rule or a limit.
  absl::Status Store(const v1::ArtifactRequest& request);

  // Whether this has waited for another client of this daemon.
  bool waited() const { return waited_; }
  const Digest& entry_key() const { return entry_key_; }

 private:
  // Sets `found_`, and returns whether it has a value.
  bool Look(ResultCache::Reach reach);
  // Leads the Flight if there is none. Otherwise waits until that one ends or lapses.
  absl::Status TakeTurnOrWait();
  void EndTurn();

  Services& services_;
  Workspace& workspace_;
  ResultCache& cache_;
  Caller& caller_;
  const Tenant& tenant_;
  const v1::ArtifactKey& key_;
  const CodeKind code_;
  // The Key that all variants share, this variant's Lookup set, and the digest of both.
  const Digest digest_;
  const SetPtr set_;
  const Digest entry_key_;

  Found found_;
  FlightPtr turn_;
  LeasePtr lease_;
  bool waited_ = false;
};

}  // namespace cubind
