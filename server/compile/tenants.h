#pragma once

#include <map>
#include <memory>

#include "server/compile/workspace.h"

namespace cubind {

// Each tenant's Workspace and Counters, made on first use and kept for good. A guest uses those of
// its tenant. Thread-safe.
class Tenants {
 public:
  explicit Tenants(Services& services) : services_(services) {}

  // Fails if there are too many tenants.
  absl::StatusOr<Workspace*> WorkspaceOf(const Tenant& caller);
  // They also count into the daemon's totals.
  Counters& CountersOf(const Tenant& tenant);

  // Adds what the stores of one tenant hold or, with null, of all.
  void AddUsage(const Tenant* tenant, v1::StatsReply& stats) const;
  void ClearMemory();

 private:
  struct State {
    explicit State(Counters& total) : counters(&total) {}
    Counters counters;
    std::unique_ptr<Workspace> workspace;
  };

  State& StateOf(const Tenant& tenant) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Services& services_;
  mutable Mutex mutex_;
  std::map<std::string, State> states_ ABSL_GUARDED_BY(mutex_);
  // The tenants that have a Workspace, except the owner.
  std::vector<Tenant> others_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
