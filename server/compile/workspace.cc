#include "server/compile/workspace.h"

#include "absl/cleanup/cleanup.h"
#include "common/plan/engine.h"
#include "common/plan/outputs.h"
#include "server/worker/worker_pool.h"

namespace cubind {
namespace {

// Failures stay in memory. But one that sends its request on to another engine is stored too, as a
// declined Entry under this key, so that a request that may not compile can take the same way.
Digest RefusalKey(const Digest& key) { return Digest::Of(absl::StrCat("refusal ", key.view())); }

Outcome AsRefusal(Outcome failure, const Digest& key) {
  auto entry = std::make_shared<v1::Entry>(*failure.entry);
  entry->set_key(std::string(RefusalKey(key).view()));
  entry->set_failed(false);
  entry->set_declined("another engine must compile this source");
  failure.entry = std::move(entry);
  return failure;
}

Outcome AsFailure(Outcome refusal) {
  auto entry = std::make_shared<v1::Entry>(*refusal.entry);
  entry->set_failed(true);
  entry->clear_declined();
  refusal.entry = std::move(entry);
  return refusal;
}

}  // namespace

SharedResult ToShare(const Digest& key, const Outcome& outcome) {
  return {.key = key,
          .set_digest = outcome.set->digest,
          .set = {outcome.set, &outcome.set->lookups},
          .entry = outcome.entry,
          .only_if_absent = outcome.tier != v1::CACHE_TIER_MISS};
}

absl::StatusOr<Outcome> Workspace::Obtain(const Plan& plan, const Digest& key, const Call& call) {
  GuestCaller caller = CallerOf(call);
  LookupSource files = FilesOf(plan, caller);
  CUBIND_ASSIGN_OR_RETURN(Outcome outcome, FindOrCompile(plan, key, call, files));
  if (call.hooks.fetch_files && outcome.tier != v1::CACHE_TIER_MISS) {
    CUBIND_RETURN_IF_ERROR(runner_.FetchFiles(plan, files, outcome.set));
  }
  if (call.hooks.examine_shared_hit && outcome.tier == v1::CACHE_TIER_SHARED) {
    std::vector<std::string> paths;
    for (const v1::Lookup& lookup : outcome.set->lookups.client()) paths.push_back(lookup.path());
    CUBIND_RETURN_IF_ERROR(files.Examine(paths).status());
  }
  return outcome;
}

absl::StatusOr<Outcome> Workspace::FindOrCompile(const Plan& plan, const Digest& key,
                                                 const Call& call, LookupSource& files) {
  const CodeKind kind = plan.engine->MakesHostCode(plan.task) ? CodeKind::kHost : CodeKind::kDevice;
  absl::flat_hash_set<Digest> mismatched;
  // Of equal requests that miss here, only the leader asks the shared caches.
  using enum ResultCache::Reach;
  CUBIND_ASSIGN_OR_RETURN(
      std::optional<Outcome> found,
      cache_.Find(key, kind, files, mismatched, call.request.cache_only() ? kShared : kLocal));
  // The shared caches may lack a disk hit, if it was compiled before they existed or while down.
  if (found && found->tier == v1::CACHE_TIER_DISK)
    services_.shared.Publish(ToShare(key, *found), nullptr);
  if (!found && public_cache_) {
    CUBIND_ASSIGN_OR_RETURN(const Digest owners_key, KeyOf(plan, Tenant()));
    CUBIND_ASSIGN_OR_RETURN(found,
                            public_cache_->Find(owners_key, kind, files, mismatched, kLocal));
  }
  if (found) return *found;
  if (call.hooks.on_miss) call.hooks.on_miss();
  if (call.request.cache_only()) {
    if (!call.request.verbatim() && !plan.engine->Successor().empty()) {
      CUBIND_ASSIGN_OR_RETURN(found,
                              cache_.Find(RefusalKey(key), kind, files, mismatched, kShared));
    }
    if (found) return AsFailure(*std::move(found));
    return NotCached("the result is not in the cache");
  }

  std::vector<FlightPtr> tried;
  Flights::Membership member = flights_.JoinOrLead(key, tried);
  while (!member.leader) {
    CUBIND_ASSIGN_OR_RETURN(found, member.flight->Join(call, files));
    if (found) return *found;
    tried.push_back(member.flight);
    member = flights_.JoinOrLead(key, tried);
  }
  const absl::Cleanup end = [&] { flights_.End(key, member.flight); };
  if (IdleTurn* turn = call.hooks.idle_turn)
    turn->SetWaiters({member.flight, &member.flight->joined()});
  const auto look = [&]() -> absl::StatusOr<bool> {
    CUBIND_ASSIGN_OR_RETURN(found, cache_.Find(key, kind, files, mismatched, kShared));
    return found.has_value();
  };
  CUBIND_RETURN_IF_ERROR(look().status());
  LeasePtr lease;
  if (!found) {
    CUBIND_ASSIGN_OR_RETURN(lease, services_.shared.AwaitTurn(
                                       key, look, [&] { return call.Check(); }, kind));
  }
  if (!found) {
    if (call.hooks.on_compile) CUBIND_RETURN_IF_ERROR(call.hooks.on_compile(key));
    CUBIND_ASSIGN_OR_RETURN(found, RunAndStore(plan, key, call, files, *member.flight, lease));
  }
  member.flight->Share(*found);
  return *found;
}

absl::StatusOr<Outcome> Workspace::RunAndStore(Plan plan, const Digest& key, const Call& call,
                                               LookupSource& files, Flight& flight,
                                               const LeasePtr& lease) {
  if (plan.tool->files.empty()) {
    CUBIND_ASSIGN_OR_RETURN(plan.tool,
                            services_.tools.WithDigest(plan.tool->engine, plan.tool->digest,
                                                       [&] { return call.Check(); }));
  }
  plan.search_path.insert(plan.search_path.end(), plan.tool->search_path.begin(),
                          plan.tool->search_path.end());
  CUBIND_ASSIGN_OR_RETURN(const Outcome outcome, runner_.Run(plan, key, call, files, flight));
  const v1::Entry& entry = *outcome.entry;
  if (plan.engine->Compiles())
    KernelCostsOf(call.tenant)->Count(call.request.name(), plan.task, entry);
  CUBIND_RETURN_IF_ERROR(services_.options.limits.CheckImage(LargestOutputBytes(entry)));
  if (!entry.failed()) services_.shared.Publish(ToShare(key, outcome), lease);
  cache_.Keep(key, outcome);
  if (entry.failed() && plan.engine->SuccessorMayCompile(plan, entry.log())) {
    const Outcome refusal = AsRefusal(outcome, key);
    services_.shared.Publish(ToShare(RefusalKey(key), refusal), nullptr);
    cache_.Keep(RefusalKey(key), refusal);
  }
  if (plan.engine->Compiles()) {
    v1::Recipe recipe = RecipeOf(plan, key, call.tenant);
    recipe.mutable_summary()->set_prefix_reuse_lost(outcome.shortcut_lost);
    stores_.recipes().Keep(std::move(recipe), entry);
  }
  if (!entry.shortcut().empty()) auditor_.Sample(plan, key, call.tenant, outcome);
  return outcome;
}

absl::StatusOr<v1::Explanation> Workspace::Explain(const Plan& plan, const Digest& key,
                                                   const Call& call) {
  if (!plan.engine->Compiles()) {
    v1::Explanation explanation;
    explanation.set_cause(v1::Explanation::CAUSE_LATER_STEP);
    explanation.mutable_subject()->set_name(call.request.name());
    return explanation;
  }
  GuestCaller caller = CallerOf(call);
  LookupSource files = FilesOf(plan, caller);
  return ExplainerFor(call.tenant, [&] { return call.Check(); })
      .Explain(RecipeOf(plan, key, call.tenant),
               [&](const auto& paths) { return files.Examine(paths); });
}

std::shared_ptr<KernelCosts> Workspace::KernelCostsOf(const Tenant& tenant) {
  if (tenant.guest.empty()) return kernel_costs_;
  MutexLock lock(guests_mutex_);
  if (const auto known = guests_costs_.Get(tenant.guest)) return *known;
  auto costs = std::make_shared<KernelCosts>();
  guests_costs_.Put(tenant.guest, std::make_shared<std::shared_ptr<KernelCosts>>(costs),
                    uint64_t{1} << 20);
  return costs;
}

Explainer Workspace::ExplainerFor(const Tenant& tenant, std::function<absl::Status()> check) {
  const auto load_set = [this](const Digest& digest) -> std::optional<v1::LookupSet> {
    const SetPtr set = cache_.LoadSet(digest);
    if (set == nullptr) return std::nullopt;
    return set->lookups;
  };
  const auto withdrawn = [this](absl::string_view shortcut) {
    return services_.withdrawals.Contains(shortcut);
  };
  return {stores_.recipes(), tenant, load_set, std::move(check), withdrawn};
}

}  // namespace cubind
