#include "server/rpc/engine.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "common/paths.h"
#include "common/process.h"

namespace cubind {
namespace {

PoolOptions PoolOptionsOf(const DaemonOptions& options) {
  return {.worker = {.program = JoinPath(InstallFolder(), "cubind-worker"),
                     .job_timeout = options.compile_timeout,
                     .memory_limit = options.worker_memory},
          .max_workers = options.workers > 0 ? options.workers : Resources().UsableCores(),
          .max_queue = options.max_queue};
}

}  // namespace

Engine::Engine(const DaemonOptions& options)
    : options_(options),
      memory_(options.memory_cache_size),
      read_only_(options.read_only_caches.begin(), options.read_only_caches.end()),
      disk_(options.cache_dir, options.cache_size - RecipeBook::BudgetWithin(options.cache_size)),
      recipes_(options.cache_dir, RecipeBook::BudgetWithin(options.cache_size),
               options.read_only_caches),
      pool_(PoolOptionsOf(options)),
      toolkits_(pool_),
      compiler_({options.limits, pool_, toolkits_, counters_, recipes_}, Tiers()) {}

std::vector<Tier> Engine::Tiers() {
  std::vector<Tier> tiers = {{v1::CACHE_TIER_MEMORY, &memory_}};
  // Ahead of the cache folder, so that what they have is not copied into it.
  for (ReadOnlyStore& store : read_only_) tiers.push_back({v1::CACHE_TIER_DISK, &store});
  tiers.push_back({v1::CACHE_TIER_DISK, &disk_});
  return tiers;
}

absl::Status Engine::Start() {
  if (!options_.toolkits.empty()) return toolkits_.AddNamed(options_.toolkits);
  toolkits_.AddDiscovered();
  // No error: a program under `cubin run` brings its own.
  if (toolkits_.Current().empty()) {
    spdlog::warn("found no toolkit; set CUDA_HOME, or name one with --toolkit");
  }
  return absl::OkStatus();
}

v1::StatsReply Engine::Stats() const {
  v1::StatsReply stats = counters_.Read();
  stats.set_version(CUBIND_VERSION);
  stats.set_pid(getpid());
  stats.set_uptime_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count());
  const PoolStats pool = pool_.Stats();
  stats.set_max_workers(pool_.options().max_workers);
  stats.set_workers(pool.workers);
  stats.set_busy_workers(pool.busy);
  stats.set_workers_started(pool.started);
  stats.set_queued(pool.queued);
  stats.set_memory_cache_bytes(memory_.bytes());
  stats.set_disk_cache_bytes(disk_.bytes() + recipes_.bytes());
  stats.set_evictions(disk_.evictions());
  return stats;
}

}  // namespace cubind
