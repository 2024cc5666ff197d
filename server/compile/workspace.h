#pragma once

#include <vector>

#include "server/compile/auditor.h"
#include "server/compile/job_runner.h"
#include "server/compile/kernel_costs.h"
#include "server/compile/result_cache.h"
#include "server/compile/explain/explainer.h"
#include "server/store/remote/shared_caches.h"

namespace cubind {

// Everything that is one tenant's own, and the way of a Plan through it: look up, join or queue,
// store. Thread-safe.
class Workspace {
 public:
  Workspace(const Machine& machine, FileIndex& toolkit_files, std::vector<Tier> tiers)
      : limits_(machine.limits),
        recipes_(machine.recipes),
        toolkit_files_(toolkit_files),
        shared_(machine.shared),
        cache_(shared_.After(std::move(tiers))),
        runner_(machine),
        auditor_(machine, runner_.texts(), cache_) {}

  // A program that does not compile is an Outcome too.
  absl::StatusOr<Outcome> Obtain(const Plan& plan, const Digest& key, const Call& call);

  // Why Obtain did not find the Plan in the cache.
  absl::StatusOr<v1::Explanation> Explain(const Plan& plan, const Digest& key, const Call& call);

  Explainer ExplainerFor(const Tenant& tenant, std::function<absl::Status()> check);

  const KernelCosts& kernel_costs() const { return kernel_costs_; }

 private:
  const Limits& limits_;
  RecipeBook& recipes_;
  FileIndex& toolkit_files_;
  SharedCaches& shared_;
  ResultCache cache_;
  Flights flights_;
  JobRunner runner_;
  KernelCosts kernel_costs_;
  Auditor auditor_;
};

}  // namespace cubind
