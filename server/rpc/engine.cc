#include "server/rpc/engine.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/paths.h"
#include "common/base/process.h"

namespace cubind {
namespace {

PoolOptions PoolOptionsOf(const DaemonOptions& options) {
  return {.worker = {.program = JoinPath(InstallFolder(), "cubind-worker"),
                     .job_timeout = options.compile_timeout,
                     .memory_limit = options.worker_memory,
                     .share_layout = !options.no_prefix_reuse},
          .max_workers = options.workers > 0 ? options.workers : Resources().UsableCores(),
          .max_queue = options.max_queue};
}

TenantBudgets TenantBudgetsOf(const DaemonOptions& options) {
  const auto share = [](uint64_t given, uint64_t owners) {
    return given > 0 ? given : owners / 10;
  };
  return {.folder = TenantsFolderOf(options.cache_dir),
          .disk_bytes = share(options.tenant_cache_size, options.cache_size),
          .memory_bytes = share(options.tenant_memory_cache_size, options.memory_cache_size),
          .most_tenants = options.max_tenants};
}

}  // namespace

Engine::Engine(const DaemonOptions& options)
    : options_(options),
      memory_(options.memory_cache_size),
      read_only_(options.read_only_caches.begin(), options.read_only_caches.end()),
      disk_(options.cache_dir, options.cache_size - RecipeBook::BudgetWithin(options.cache_size)),
      recipes_(options.cache_dir, RecipeBook::BudgetWithin(options.cache_size),
               options.read_only_caches),
      warm_states_(options.no_prefix_reuse ? 0 : options.prefix_memory),
      shared_(options.shared),
      pool_(PoolOptionsOf(options)),
      toolkits_(pool_),
      tenants_(machine(), Tiers(), TenantBudgetsOf(options)),
      compiler_(machine(), tenants_) {}

Machine Engine::machine() {
  return {options_.limits, shared_,  pool_,        toolkits_,
          counters_,       recipes_, warm_states_, options_.audit_every};
}

std::vector<Tier> Engine::Tiers() {
  std::vector<Tier> tiers = {{v1::CACHE_TIER_MEMORY, &memory_}};
  // Ahead of the cache folder, so that what they have is not copied into it.
  for (ReadOnlyStore& store : read_only_) tiers.push_back({v1::CACHE_TIER_DISK, &store});
  tiers.push_back({v1::CACHE_TIER_DISK, &disk_});
  return tiers;
}

absl::Status Engine::Start() {
  CUBIND_RETURN_IF_ERROR(shared_.Open());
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
  AddLoad(stats);
  AddOwnersUsage(stats);
  tenants_.AddUsage(nullptr, stats);
  return stats;
}

v1::StatsReply Engine::StatsOf(const Tenant& tenant) {
  v1::StatsReply stats = CountersOf(tenant).Read();
  AddLoad(stats);
  if (tenant == Tenant()) AddOwnersUsage(stats);
  tenants_.AddUsage(&tenant, stats);
  return stats;
}

void Engine::AddLoad(v1::StatsReply& stats) const {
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
}

void Engine::AddOwnersUsage(v1::StatsReply& stats) const {
  stats.set_memory_cache_bytes(memory_.bytes());
  stats.set_disk_cache_bytes(disk_.bytes() + recipes_.bytes());
  shared_.AddTo(stats);
  stats.set_evictions(disk_.evictions());
  warm_states_.Report(stats);
}

std::chrono::milliseconds Engine::RetryAfter() const {
  const v1::StatsReply counts = counters_.Read();
  const double each =
      counts.compile_seconds() / std::max(static_cast<double>(counts.compiles()), 1.0);
  const double rounds =
      static_cast<double>(pool_.Stats().queued) / static_cast<double>(pool_.options().max_workers);
  return std::chrono::milliseconds(
      static_cast<int>(1000 * std::clamp(each * rounds / 2, 0.1, 30.0)));
}

void Engine::ClearMemory() {
  memory_.Clear();
  tenants_.ClearMemory();
}

}  // namespace cubind
