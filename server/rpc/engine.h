#pragma once

#include <chrono>
#include <deque>

#include "server/compile/compiler.h"
#include "server/rpc/options.h"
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

  Compiler& compiler() { return compiler_; }
  ToolkitRegistry& toolkits() { return toolkits_; }
  Counters& counters() { return counters_; }
  v1::StatsReply Stats() const;
  void ClearMemory() { memory_.Clear(); }

 private:
  std::vector<Tier> Tiers();

  const DaemonOptions& options_;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Counters counters_;
  MemoryStore memory_;
  std::deque<ReadOnlyStore> read_only_;
  DiskStore disk_;
  RecipeBook recipes_;
  WorkerPool pool_;
  ToolkitRegistry toolkits_;
  Compiler compiler_;
};

}  // namespace cubind
