#pragma once

#include <functional>

#include "server/compile/auditor.h"
#include "server/compile/counters.h"
#include "server/compile/explain/explainer.h"
#include "server/compile/result_cache.h"
#include "server/compile/task_runner.h"
#include "server/compile/tenant_stores.h"
#include "server/lookup/guest_caller.h"

namespace cubind {

// An Outcome as the shared caches take it.
SharedResult ToShare(const Digest& key, const Outcome& outcome);

// One tenant's caches and running compiles. It takes each Plan the same way: look it up,
// join an equal compile or run one, and store the result. Thread-safe.
class Workspace {
 public:
  Workspace(Services& services, const Tenant& tenant, Counters& counters)
      : services_(services),
        stores_(services.options, tenant),
        cache_(services.shared.After(stores_.Tiers()), services.withdrawals),
        runner_(services, counters),
        auditor_(services, counters, runner_.texts()) {
    if (std::vector<Tier> tiers = stores_.PublicTiers(); !tiers.empty())
      public_cache_.emplace(std::move(tiers), services.withdrawals);
  }

  // A source that does not compile has an Outcome too.
  absl::StatusOr<Outcome> Obtain(const Plan& plan, const Digest& key, const Call& call);

  // Sets `outcome.not_stored`. Compile errors are never stored, and do not count.
  void ConfirmStored(const Digest& key, Outcome& outcome) {
    outcome.not_stored = !outcome.entry->failed() && !cache_.ConfirmOnDisk(key, outcome);
  }

  // Why Obtain did not find the Plan in the cache.
  absl::StatusOr<v1::Explanation> Explain(const Plan& plan, const Digest& key, const Call& call);
  Explainer ExplainerFor(const Tenant& tenant, std::function<absl::Status()> check);

  ResultCache& cache() { return cache_; }
  // Null unless there are TenantStores::PublicTiers.
  ResultCache* public_cache() { return public_cache_ ? &*public_cache_ : nullptr; }
  Flights& flights() { return flights_; }
  TenantStores& stores() { return stores_; }
  // Kernels' names are part of the source, so each guest has a list of its own.
  std::shared_ptr<KernelCosts> KernelCostsOf(const Tenant& tenant);

 private:
  absl::StatusOr<Outcome> FindOrCompile(const Plan& plan, const Digest& key, const Call& call,
                                        LookupSource& files);
  absl::StatusOr<Outcome> RunAndStore(Plan plan, const Digest& key, const Call& call,
                                      LookupSource& files, Flight& flight, const LeasePtr& lease);
  GuestCaller CallerOf(const Call& call) {
    return {call.caller, call.tenant.guest, proofs_, runner_.texts()};
  }
  LookupSource FilesOf(const Plan& plan, GuestCaller& caller) {
    return {plan, caller, services_.toolkit_files, services_.options.limits.file_bytes};
  }

  Services& services_;
  TenantStores stores_;
  ResultCache cache_;
  std::optional<ResultCache> public_cache_;
  Flights flights_;
  TaskRunner runner_;
  const std::shared_ptr<KernelCosts> kernel_costs_ = std::make_shared<KernelCosts>();
  // The budget is for 64 guests. Adding one needs the mutex.
  LruCache<std::string, std::shared_ptr<KernelCosts>> guests_costs_{uint64_t{65} << 20};
  Mutex guests_mutex_;
  Proofs proofs_{uint64_t{32} << 20};
  Auditor auditor_;
};

}  // namespace cubind
