#include "server/compile/result_cache.h"

#include <algorithm>

#include "common/cuda/image/formats.h"
#include "common/plan/engine.h"
#include "common/plan/outputs.h"
#include "common/records/artifact.h"
#include "common/records/records.h"

namespace cubind {
namespace {

template <typename Message>
Record MakeRecord(const Message& message) {
  return std::make_shared<const std::string>(ToRecord(message));
}

v1::Manifest ManifestIn(Store& tier, const Digest& key) {
  v1::Manifest manifest;
  const Record record = tier.Get(key);
  if (record != nullptr && !FromRecord(*record, manifest)) manifest.Clear();
  return manifest;
}

bool Lists(const Tier& tier, const Digest& key, const Digest& set) {
  return std::ranges::count(ManifestIn(*tier.store, key).set_digests(), set.bytes()) != 0;
}

// A stranger could put a cubin with a host object in the place of one without.
bool MayHideHostCode(const v1::Entry& entry) {
  // The daemon never sees a file in pieces whole.
  const auto may_hide = [](const v1::ArtifactFile& file) {
    return !file.pieces().empty() || MayHoldHostObject(file.data());
  };
  const std::optional<v1::Artifact> artifact = ArtifactIn(entry);
  if (artifact && std::ranges::any_of(artifact->files(), may_hide)) return true;
  return MayHoldHostObject(entry.cubin()) || MayHoldHostObject(entry.fatbin()) ||
         MayHoldHostObject(entry.ptx()) || MayHoldHostObject(entry.ltoir()) ||
         std::ranges::any_of(entry.outputs(),
                             [](const auto& output) { return MayHoldHostObject(output.second); });
}

}  // namespace

absl::StatusOr<std::optional<Outcome>> ResultCache::Find(const Digest& key, CodeKind kind,
                                                         LookupSource& files,
                                                         absl::flat_hash_set<Digest>& mismatched,
                                                         Reach reach) {
  // A Manifest changes, so each tier's is read: another daemon may have added to a slower one.
  const std::vector<Tier>& tiers = store_.tiers();
  for (auto tier = tiers.begin(); tier != tiers.end(); ++tier) {
    if (tier->name == v1::CACHE_TIER_SHARED && reach == Reach::kLocal) break;
    std::vector<SetPtr> sets = SetsOf(key, *tier->store, mismatched);
    while (!sets.empty()) {
      CUBIND_ASSIGN_OR_RETURN(const std::optional<size_t> match, files.FirstMatch(sets));
      if (!match) break;
      if (std::optional<Outcome> outcome = Load(key, kind, sets[*match], files.plan())) {
        return ListBefore(*tier, key, *std::move(outcome));
      }
      sets.erase(sets.begin() + static_cast<ptrdiff_t>(*match));
    }
    for (const SetPtr& set : sets) mismatched.insert(set->digest);
  }
  return std::nullopt;
}

std::optional<Outcome> ResultCache::FindWith(const Digest& key, const SetPtr& set, CodeKind kind,
                                             Reach reach) {
  for (const Tier& tier : store_.tiers()) {
    if (tier.name == v1::CACHE_TIER_SHARED && reach == Reach::kLocal) break;
    if (!Lists(tier, key, set->digest) || LoadSet(set->digest) == nullptr) continue;
    std::optional<Outcome> outcome = Load(key, kind, set, Plan());
    if (outcome) return ListBefore(tier, key, *std::move(outcome));
  }
  return std::nullopt;
}

Outcome ResultCache::ListBefore(const Tier& tier, const Digest& key, Outcome outcome) {
  for (const Tier& faster : store_.tiers()) {
    if (&faster == &tier || faster.name == v1::CACHE_TIER_SHARED) break;
    List(key, outcome, *faster.store);
  }
  outcome.tier = std::max(outcome.tier, tier.name);
  return outcome;
}

std::vector<SetPtr> ResultCache::AllSetsOf(const Digest& key, size_t most) {
  std::vector<SetPtr> all;
  absl::flat_hash_set<Digest> seen;
  for (const Tier& tier : store_.tiers()) {
    for (const SetPtr& set : SetsOf(key, *tier.store, seen, most - all.size())) {
      if (seen.insert(set->digest).second) all.push_back(set);
    }
  }
  return all;
}

std::vector<SetPtr> ResultCache::SetsOf(const Digest& key, Store& tier,
                                        const absl::flat_hash_set<Digest>& skipped, size_t most) {
  std::vector<SetPtr> sets;
  const v1::Manifest manifest = ManifestIn(tier, key);
  for (const std::string& bytes : manifest.set_digests()) {
    const std::optional<Digest> digest = Digest::FromBytes(bytes);
    if (!digest || skipped.contains(*digest) || sets.size() == most) continue;
    if (SetPtr set = LoadSet(*digest)) sets.push_back(std::move(set));
  }
  return sets;
}

SetPtr ResultCache::LoadSet(const Digest& digest) {
  if (SetPtr set = sets_.Get(digest)) return set;
  // Whoever wrote the Manifest chose this digest. The record is checked before it is copied to the
  // faster tiers, or naming an Entry here would bring that Entry into a tier that is trusted.
  const auto is_the_set = [&](const std::string& record, const Tier&) {
    return Digest::Of(record) == digest;
  };
  const Record record = store_.Get(digest, is_the_set).record;
  auto set = std::make_shared<NamedSet>(NamedSet{.digest = digest});
  if (record == nullptr || !FromRecord(*record, set->lookups)) {
    return nullptr;
  }
  sets_.Put(digest, set, set->lookups.SpaceUsedLong());
  return set;
}

std::optional<Outcome> ResultCache::Load(const Digest& key, CodeKind kind, const SetPtr& set,
                                         const Plan& plan) {
  const Digest entry_key = EntryKey(key, set->digest);
  auto entry = std::make_shared<v1::Entry>();
  const TieredStore::Found found =
      store_.Get(entry_key, [&](const std::string& record, const Tier& tier) {
        if (kind == CodeKind::kHost && !tier.store->VouchesFor(entry_key)) return false;
        if (!ReadEntry(record, key, set->digest, *entry)) return false;
        // An Entry in memory was checked on its way there.
        if (tier.name == v1::CACHE_TIER_MEMORY) return true;
        return CheckOutputsWhole(*entry, plan.task).ok() &&
               (plan.engine == nullptr || plan.engine->IsSound(*entry, set->lookups)) &&
               (kind == CodeKind::kHost || !MayHideHostCode(*entry) ||
                tier.store->VouchesFor(entry_key));
      });
  if (found.record == nullptr) return std::nullopt;
  // The Entry is touched first, so that it is evicted before its Manifest and Lookup set.
  for (const Digest& used : {entry_key, key, set->digest}) store_.Touch(used);
  return Outcome{std::move(entry), set, found.tier};
}

void ResultCache::Keep(const Digest& key, const Outcome& outcome) {
  const Digest& set_digest = outcome.set->digest;
  const Record entry = MakeRecord(*outcome.entry);
  const Record set = MakeRecord(outcome.set->lookups);
  for (const Tier& tier : store_.tiers()) {
    if (tier.name == v1::CACHE_TIER_SHARED) break;
    tier.store->Put(EntryKey(key, set_digest), entry);
    if (tier.store->Get(set_digest) == nullptr) tier.store->Put(set_digest, set);
    List(key, outcome, *tier.store);
    if (outcome.entry->failed()) break;
  }
}

bool ResultCache::ConfirmOnDisk(const Digest& key, const Outcome& outcome) {
  const Digest& set = outcome.set->digest;
  const auto holds = [&](const Tier& tier) {
    if (tier.name != v1::CACHE_TIER_DISK) return false;
    const Record record = tier.store->Get(EntryKey(key, set));
    v1::Entry entry;
    return record != nullptr && ReadEntry(*record, key, set, entry) && Lists(tier, key, set) &&
           tier.store->Get(set) != nullptr;
  };
  if (std::ranges::any_of(store_.tiers(), holds)) return true;
  Keep(key, outcome);
  return std::ranges::any_of(store_.tiers(), holds);
}

bool ResultCache::ReadEntry(const std::string& record, const Digest& key, const Digest& set_digest,
                            v1::Entry& entry) {
  return FromRecord(record, entry) && entry.key() == key.view() &&
         entry.set_digest() == set_digest.view() && !withdrawals_.Contains(entry.shortcut());
}

void ResultCache::List(const Digest& key, const Outcome& outcome, Store& tier) {
  MutexLock lock(listing_[key.Start<uint8_t>() % listing_.size()]);
  tier.Put(key, MakeRecord(WithLatestSet(ManifestIn(tier, key), outcome.set->digest,
                                         ManifestLengthFor(*outcome.entry))));
}

}  // namespace cubind
