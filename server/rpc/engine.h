#pragma once

#include <chrono>
#include <deque>

#include "server/compile/compiler.h"
#include "server/rpc/monitor/metrics.h"
#include "server/rpc/options.h"
#include "server/store/remote/shared_caches.h"
#include "server/store/disk_store.h"
#include "server/store/memory_store.h"
#include "server/store/read_only_store.h"

namespace cubind {

// The parts behind the service, put together as the flags say.
class Engine {
 public:
  // `options` must outlive this.
  explicit Engine(const DaemonOptions& options);

  // Finds and probes the toolkits.
  absl::Status Start();

  // Called a few times a second.
  void Tidy() { warm_states_.DropIdle(); }

  Compiler& compiler() { return compiler_; }
  SharedCaches& shared() { return shared_; }
  Metrics& metrics() { return metrics_; }
  ToolkitRegistry& toolkits() { return toolkits_; }
  Counters& CountersOf(const Tenant& tenant) { return tenants_.CountersOf(tenant); }
  v1::StatsReply Stats() const;
  // The tenant's own counts and caches, and the load on the workers.
  v1::StatsReply StatsOf(const Tenant& tenant);
  // About how long it takes for half of the queue to be served.
  std::chrono::milliseconds RetryAfter() const;
  void ClearMemory();

 private:
  std::vector<Tier> Tiers();
  Machine machine();
  void AddLoad(v1::StatsReply& stats) const;
  void AddOwnersUsage(v1::StatsReply& stats) const;

  const DaemonOptions& options_;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Counters counters_;
  MemoryStore memory_;
  std::deque<ReadOnlyStore> read_only_;
  DiskStore disk_;
  RecipeBook recipes_;
  WarmStates warm_states_;
  SharedCaches shared_;
  Metrics metrics_;
  WorkerPool pool_;
  ToolkitRegistry toolkits_;
  Tenants tenants_;
  Compiler compiler_;
};

}  // namespace cubind
