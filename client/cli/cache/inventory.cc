#include "client/cli/cache/inventory.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "common/base/text.h"
#include "common/plan/outputs.h"
#include "common/records/own_cache_folder.h"

namespace cubind {
namespace {

template <typename Message>
bool ReadOwnName(const Message& message, CheckedRecord& checked) {
  const std::optional<Digest> key = Digest::FromBytes(message.key());
  const std::optional<Digest> set_digest = Digest::FromBytes(message.set_digest());
  if (!key || !set_digest) return false;
  checked.key = *key;
  checked.set_digest = *set_digest;
  checked.name = EntryKey(*key, *set_digest);
  return true;
}

bool IsWellFormed(absl::string_view record, CheckedRecord& checked) {
  switch (checked.kind) {
    case RecordKind::kManifest: {
      v1::Manifest manifest;
      return FromRecord(record, manifest);
    }
    case RecordKind::kLookupSet: {
      v1::LookupSet set;
      checked.name = Digest::Of(record);
      return FromRecord(record, set);
    }
    case RecordKind::kEntry: {
      v1::Entry entry;
      if (!FromRecord(record, entry) || entry.failed()) return false;
      checked.compile_micros = entry.compile_micros();
      checked.outputs_whole = CheckOutputsWhole(entry, {});
      checked.shortcut = Digest::FromBytes(entry.shortcut());
      if (const std::optional<v1::Artifact> artifact = ArtifactIn(entry)) {
        checked.artifact = artifact->key();
      }
      return ReadOwnName(entry, checked);
    }
    case RecordKind::kRecipe: {
      v1::Recipe recipe;
      return FromRecord(record, recipe) && ReadOwnName(recipe, checked);
    }
    case RecordKind::kWithdrawal: {
      v1::Withdrawal withdrawal;
      if (!FromRecord(record, withdrawal)) return false;
      checked.name = checked.shortcut = Digest::FromBytes(withdrawal.shortcut());
      return checked.name.has_value();
    }
    case RecordKind::kPrivate: {
      v1::PrivateRecord content;
      return FromRecord(record, content);
    }
  }
  return false;
}

// The shortcuts of the inventory's Entries that are withdrawn.
absl::flat_hash_set<Digest> WithdrawnIn(const Inventory& inventory) {
  absl::flat_hash_set<Digest> shortcuts;
  for (const CacheFile& file : inventory.files()) {
    if (file.facts.ok() && file.facts->shortcut) shortcuts.insert(*file.facts->shortcut);
  }
  absl::erase_if(shortcuts, [&](const Digest& shortcut) {
    return !ReadWithdrawal(inventory.records().root(), shortcut);
  });
  return shortcuts;
}

// The names of the Entries and shared sequences that stay, and of the Manifests and sets that they
// need. A Recipe has its Entry's name.
absl::flat_hash_set<Digest> NamesToKeep(const Inventory& inventory, const PruneLimits& limits,
                                        const absl::flat_hash_set<Digest>& withdrawn) {
  absl::flat_hash_map<Digest, uint64_t> sizes;
  for (const CacheFile& file : inventory.files()) {
    if (file.facts.ok()) sizes[file.name] += file.stamp.size;
  }
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  absl::flat_hash_set<Digest> kept;
  uint64_t total = 0;
  for (const CacheFile& file : inventory.files()) {
    const bool is_entry = file.is(RecordKind::kEntry);
    if (!is_entry && !file.is(RecordKind::kPrivate)) continue;
    if (withdrawn.contains(file.facts->shortcut.value_or(Digest()))) continue;
    const auto unused = now - std::chrono::nanoseconds(file.stamp.mtime_ns);
    if (limits.unused_for.count() > 0 &&
        std::chrono::duration_cast<std::chrono::milliseconds>(unused) > limits.unused_for) {
      break;
    }
    std::vector<Digest> needed = {file.name};
    if (is_entry) needed.insert(needed.end(), {file.facts->key, file.facts->set_digest});
    const auto present = [&](const Digest& name) { return sizes.contains(name); };
    if (!std::ranges::all_of(needed, present)) continue;
    for (const Digest& name : needed) total += kept.contains(name) ? 0 : sizes[name];
    if (limits.bytes > 0 && total > limits.bytes) break;
    kept.insert(needed.begin(), needed.end());
  }
  return kept;
}

}  // namespace

absl::StatusOr<CheckedRecord> CheckRecord(absl::string_view record) {
  const std::optional<RecordKind> kind = KindOfRecord(record);
  if (!kind) return InvalidRequest("it holds a record of an unknown kind");
  CheckedRecord checked{.kind = *kind};
  if (!IsWellFormed(record, checked)) return InvalidRequest("it holds a malformed record");
  return checked;
}

absl::Status CheckCacheFolder(const std::string& folder) {
  if (access((folder + "/.").c_str(), R_OK | X_OK) == 0) return CheckRecordsReadable(folder);
  const std::string cause = ErrnoText();
  return InvalidRequest("cannot read the cache folder ", Quoted(folder), ": ", cause,
                        "; name the right one with --cache-dir");
}

absl::StatusOr<StoredRecord> ReadChecked(const CacheFolder& folder, const Digest& name) {
  StoredRecord record;
  CUBIND_ASSIGN_OR_RETURN(record.bytes, folder.Read(name));
  CUBIND_ASSIGN_OR_RETURN(record.facts, CheckRecord(record.bytes));
  CUBIND_RETURN_IF_ERROR(record.facts.outputs_whole);
  if (record.facts.name.value_or(name) != name) {
    return InvalidRequest("its content belongs under another name");
  }
  return record;
}

Inventory::Inventory(const std::string& folder)
    : records_(folder), recipes_(RecipeFolderOf(folder)) {}

absl::StatusOr<Inventory> Inventory::Take(const std::string& folder) {
  CUBIND_RETURN_IF_ERROR(CheckCacheFolder(folder));
  Inventory inventory(folder);
  for (const bool recipe : {false, true}) {
    const CacheFolder& part = recipe ? inventory.recipes_ : inventory.records_;
    part.ForEach([&](const Digest& name, const FileStamp& stamp) {
      const absl::StatusOr<StoredRecord> record = ReadChecked(part, name);
      if (record.ok()) {
        inventory.files_.push_back({name, recipe, stamp, record->facts});
      } else if (FileStamp::Of(part.PathOf(name))) {  // Else it was evicted just now.
        const bool foreign = part.ContentAt(name) == CacheFolder::Content::kForeign;
        inventory.files_.push_back({name, recipe, stamp, record.status(), foreign});
      }
    });
  }
  std::sort(inventory.files_.begin(), inventory.files_.end(),
            [](const auto& a, const auto& b) { return a.stamp.mtime_ns > b.stamp.mtime_ns; });
  return inventory;
}

std::string Inventory::PathOf(const CacheFile& file) const {
  return (file.recipe ? recipes_ : records_).PathOf(file.name);
}

Removal PruneCache(const Inventory& inventory, const PruneLimits& limits) {
  const absl::flat_hash_set<Digest> withdrawn = WithdrawnIn(inventory);
  const absl::flat_hash_set<Digest> kept = NamesToKeep(inventory, limits, withdrawn);
  inventory.records().RemoveAbandoned();
  inventory.recipes().RemoveAbandoned();
  Removal removal;
  for (const CacheFile& file : inventory.files()) {
    if (file.foreign || withdrawn.contains(file.name)) continue;
    if (file.facts.ok() && kept.contains(file.name)) continue;
    removal.Remove(inventory.PathOf(file), file.stamp.size);
  }
  return removal;
}

Removal ClearCache(const std::string& folder) {
  std::vector<std::string> caches = {folder};
  std::error_code error;
  for (std::filesystem::directory_iterator tenant(TenantsFolderOf(folder), error), end;
       !error && tenant != end; tenant.increment(error)) {
    caches.push_back(tenant->path());
  }
  Removal removal;
  for (const std::string& cache : caches) RemoveRecords(cache, removal);
  return removal;
}

}  // namespace cubind
