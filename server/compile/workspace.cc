#include "server/compile/workspace.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"

namespace cubind {
namespace {

SharedResult ToShare(const Digest& key, const Outcome& outcome) {
  return {.key = key,
          .set_digest = outcome.set->digest,
          .set = {outcome.set, &outcome.set->lookups},
          .entry = outcome.entry,
          .only_if_absent = outcome.tier != v1::CACHE_TIER_MISS};
}

}  // namespace

absl::StatusOr<Outcome> Workspace::Obtain(const Plan& plan, const Digest& key, const Call& call) {
  LookupSource files(plan.locations, call.caller, toolkit_files_, limits_.file_bytes);
  absl::flat_hash_set<Digest> mismatched;
  // Of equal requests that miss here, only the leader asks the shared caches.
  using enum ResultCache::Reach;
  CUBIND_ASSIGN_OR_RETURN(
      std::optional<Outcome> found,
      cache_.Find(key, files, mismatched, call.request.cache_only() ? kShared : kLocal));
  // It may be older than the shared caches, or have been made while they were down.
  if (found && found->tier == v1::CACHE_TIER_DISK) shared_.Publish(ToShare(key, *found), nullptr);
  if (found) return *found;
  if (call.request.cache_only()) return NotCached("the result is not in the cache");

  std::vector<FlightPtr> tried;
  Flights::Seat seat = flights_.Board(key, tried);
  while (!seat.leader) {
    CUBIND_ASSIGN_OR_RETURN(found, seat.flight->Join(call, files));
    if (found) return *found;
    tried.push_back(seat.flight);
    seat = flights_.Board(key, tried);
  }
  const absl::Cleanup end = [&] { flights_.End(key, seat.flight); };
  const auto look = [&]() -> absl::StatusOr<bool> {
    CUBIND_ASSIGN_OR_RETURN(found, cache_.Find(key, files, mismatched, kShared));
    return found.has_value();
  };
  CUBIND_RETURN_IF_ERROR(look().status());
  LeasePtr lease;
  if (!found) {
    CUBIND_ASSIGN_OR_RETURN(lease, shared_.AwaitTurn(key, look, [&] { return call.Check(); }));
  }
  if (!found) {
    CUBIND_ASSIGN_OR_RETURN(found, runner_.Run(plan, key, call, files, *seat.flight));
    const v1::Entry& entry = *found->entry;
    if (plan.job.has_compile()) kernel_costs_.Count(call.request.name(), plan.job.compile(), entry);
    CUBIND_RETURN_IF_ERROR(limits_.CheckImage(std::max(
        {entry.cubin().size(), entry.ptx().size(), entry.ltoir().size(), entry.fatbin().size()})));
    if (!entry.failed()) shared_.Publish(ToShare(key, *found), lease);
    cache_.Keep(key, *found);
    if (plan.job.has_compile()) recipes_.Keep(RecipeOf(plan, key, call.tenant), entry);
    if (found->staged) auditor_.Sample(plan, key, call.tenant, *found);
  }
  seat.flight->Share(*found);
  return *found;
}

absl::StatusOr<v1::Explanation> Workspace::Explain(const Plan& plan, const Digest& key,
                                                   const Call& call) {
  if (!plan.job.has_compile()) {
    v1::Explanation explanation;
    explanation.set_cause(v1::Explanation::CAUSE_LATER_STEP);
    explanation.mutable_subject()->set_name(call.request.name());
    return explanation;
  }
  LookupSource files(plan.locations, call.caller, toolkit_files_, limits_.file_bytes);
  return ExplainerFor(call.tenant, [&] { return call.Check(); })
      .Explain(RecipeOf(plan, key, call.tenant),
               [&](const auto& paths) { return files.Examine(paths); });
}

Explainer Workspace::ExplainerFor(const Tenant& tenant, std::function<absl::Status()> check) {
  const auto load_set = [this](const Digest& digest) -> std::optional<v1::LookupSet> {
    const SetPtr set = cache_.LoadSet(digest);
    if (set == nullptr) return std::nullopt;
    return set->lookups;
  };
  return {recipes_, tenant, load_set, std::move(check)};
}

}  // namespace cubind
