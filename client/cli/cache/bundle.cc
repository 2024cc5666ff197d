#include "client/cli/cache/bundle.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "client/cli/cache/bundle_file.h"
#include "client/cli/cache/inventory.h"
#include "common/base/text.h"
#include "common/records/cache_folder.h"
#include "common/records/envelope.h"
#include "common/records/own_cache_folder.h"

namespace cubind {
namespace {

// The least recently used first, so that import leaves the latest at the head of each Manifest.
std::vector<Digest> NamesByAge(const CacheFolder& folder) {
  std::multimap<int64_t, Digest> files;
  folder.ForEach(
      [&](const Digest& name, const FileStamp& stamp) { files.emplace(stamp.mtime_ns, name); });
  std::vector<Digest> names;
  names.reserve(files.size());
  for (const auto& [time, name] : files) names.push_back(name);
  return names;
}

// As ReadChecked, but a withdrawn Entry fails too.
absl::StatusOr<StoredRecord> ReadUsable(const CacheFolder& folder, const Digest& name) {
  CUBIND_ASSIGN_OR_RETURN(StoredRecord record, ReadChecked(folder, name));
  const std::optional<Digest>& shortcut = record.facts.shortcut;
  if (record.facts.kind == RecordKind::kEntry && shortcut &&
      ReadWithdrawal(folder.root(), *shortcut))
    return InvalidRequest("it is withdrawn");
  return record;
}

class Exporter {
 public:
  explicit Exporter(BundleWriter& writer) : writer_(writer) {}

  // Does nothing for a record that is not an Entry.
  absl::Status Add(const CacheFolder& folder, const Digest& name) {
    const absl::StatusOr<StoredRecord> entry = ReadUsable(folder, name);
    if (!entry.ok()) ++result_.skipped;
    if (!entry.ok() || entry->facts.kind != RecordKind::kEntry) return absl::OkStatus();
    if (!sets_.contains(entry->facts.set_digest)) {
      const absl::StatusOr<StoredRecord> set = ReadChecked(folder, entry->facts.set_digest);
      if (!set.ok() || set->facts.kind != RecordKind::kLookupSet) {
        ++result_.skipped;
        return absl::OkStatus();
      }
      CUBIND_RETURN_IF_ERROR(writer_.Add(set->bytes));
      sets_.insert(entry->facts.set_digest);
    }
    ++result_.entries;
    CUBIND_RETURN_IF_ERROR(writer_.Add(entry->bytes));
    std::optional<v1::Recipe> recipe = ReadRecipe(CacheFolder(RecipeFolderOf(folder.root())), name);
    if (!recipe) return absl::OkStatus();
    // An imported Recipe must not be listed among the importing cache's recent misses.
    recipe->mutable_summary()->clear_compiled_at_micros();
    recipe->clear_earlier_micros();
    return writer_.Add(ToRecord(*recipe));
  }

  const ExportResult& result() const { return result_; }

 private:
  BundleWriter& writer_;
  absl::flat_hash_set<Digest> sets_;
  ExportResult result_;
};

absl::StatusOr<CheckedRecord> CheckBundled(const BundleReader& reader, absl::string_view record) {
  absl::StatusOr<CheckedRecord> facts = CheckRecord(record);
  if (!facts.ok()) return reader.Damaged(facts.status().message());
  if (!facts->name) return reader.Damaged("it holds a record that has no place in a bundle");
  return facts;
}

absl::Status CheckEveryRecord(const BundleReader& reader) {
  absl::flat_hash_set<Digest> sets;
  return reader.ForEach([&](absl::string_view record) {
    CUBIND_ASSIGN_OR_RETURN(const CheckedRecord facts, CheckBundled(reader, record));
    if (facts.kind == RecordKind::kLookupSet) sets.insert(Digest::Of(record));
    if (facts.kind != RecordKind::kEntry || sets.contains(facts.set_digest))
      return absl::OkStatus();
    return reader.Damaged("an entry lacks its list of files");
  });
}

absl::Status ListInManifest(const CacheFolder& folder, const CheckedRecord& entry) {
  v1::Manifest old;
  if (!FromRecord(folder.Read(entry.key).value_or(""), old)) old.Clear();
  const int length = entry.artifact ? kMostVariants : kManifestLength;
  return folder.Write(entry.key,
                      Seal(entry.key, ToRecord(WithLatestSet(old, entry.set_digest, length))));
}

absl::StatusOr<FileRights> RightsOfImport(const std::string& folder, ImportTarget target) {
  const bool by_root = geteuid() == 0;
  struct stat status {};
  if (target == ImportTarget::kOwn || stat(folder.c_str(), &status) != 0) {
    // Root may fill a folder in the home of an image's user, and hand it over afterwards.
    if (target == ImportTarget::kOwn || !by_root)
      CUBIND_RETURN_IF_ERROR(ClaimOwnCacheFolder(folder));
    return FileRights::Inside(folder);
  }
  if (IsGroupFolder(status.st_mode)) return FileRights::Like(status.st_mode);
  if (by_root && status.st_uid != 0 && (status.st_mode & S_IWOTH) == 0) {
    return FileRights{.owner = std::pair(status.st_uid, status.st_gid)};
  }
  CUBIND_RETURN_IF_ERROR(CheckOwnCacheFolder(folder));
  // Whoever can read the folder's Entries can read the new ones. Root installs them for every user
  // who can read the folder.
  const mode_t for_new_cache = by_root ? status.st_mode : S_IRWXU;
  const std::optional<FileStamp> records = FileStamp::Of(RecordsFolderOf(folder));
  return FileRights::Like((records ? records->mode : for_new_cache) & ~(S_IWGRP | S_IWOTH));
}

// It goes where a daemon looks in its own folder, and where it looks in a shared cache.
absl::Status KeepWithdrawal(const std::string& cache_folder, const FileRights& rights,
                            const Digest& shortcut, absl::string_view record) {
  for (const std::string& root : {WithdrawalFolderOf(cache_folder), cache_folder}) {
    const CacheFolder folder(root, rights);
    // One that is there may be signed.
    if (folder.Read(shortcut).ok()) continue;
    CUBIND_RETURN_IF_ERROR(folder.Write(shortcut, Seal(shortcut, record)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ExportResult> ExportBundle(const std::string& cache_folder,
                                          const std::string& bundle,
                                          std::optional<std::vector<Digest>> only,
                                          const std::vector<std::string>& read_only_caches) {
  CUBIND_RETURN_IF_ERROR(CheckCacheFolder(cache_folder));
  const bool all = !only;
  const std::vector<Digest> names = all ? NamesByAge(CacheFolder(cache_folder)) : *std::move(only);
  BundleWriter writer(bundle);
  CUBIND_RETURN_IF_ERROR(writer.Open());
  // The cache that imports the bundle may hold withdrawn Entries from an earlier one.
  for (const Digest& shortcut : WithdrawnShortcuts(cache_folder)) {
    if (const std::optional<v1::Withdrawal> withdrawal = ReadWithdrawal(cache_folder, shortcut)) {
      CUBIND_RETURN_IF_ERROR(writer.Add(ToRecord(*withdrawal)));
    }
  }
  Exporter exporter(writer);
  for (const Digest& name : names) {
    const auto baked = std::ranges::find_if(read_only_caches, [&](const std::string& cache) {
      return ReadUsable(CacheFolder(cache), name).ok();
    });
    const CacheFolder folder(baked == read_only_caches.end() ? cache_folder : *baked);
    CUBIND_RETURN_IF_ERROR(exporter.Add(folder, name));
  }
  ExportResult result = exporter.result();
  if (!all && result.entries != names.size()) {
    return InvalidRequest(Quoted(cache_folder), " lacks ", names.size() - result.entries,
                          " of the ", names.size(),
                          " entries that the daemon has; give the daemon's own ",
                          "folder as --cache-dir, and check that its --cache-size holds them all");
  }
  CUBIND_ASSIGN_OR_RETURN(result.bytes, writer.Finish());
  return result;
}

absl::StatusOr<ImportResult> ImportBundle(const std::string& bundle,
                                          const std::string& cache_folder, ImportTarget target) {
  CUBIND_ASSIGN_OR_RETURN(const BundleReader reader, BundleReader::Open(bundle));
  CUBIND_RETURN_IF_ERROR(CheckEveryRecord(reader));
  CUBIND_ASSIGN_OR_RETURN(const FileRights rights, RightsOfImport(cache_folder, target));
  const CacheFolder records(cache_folder, rights);
  records.MakeRoot();
  // Recipes hold source, which no hit needs.
  const CacheFolder recipes(RecipeFolderOf(cache_folder), IsGroupFolder(rights.folder_mode)
                                                              ? FileRights::Inside(cache_folder)
                                                              : FileRights{.owner = rights.owner});
  ImportResult result;
  CUBIND_RETURN_IF_ERROR(reader.ForEach([&](absl::string_view record) {
    CUBIND_ASSIGN_OR_RETURN(const CheckedRecord facts, CheckBundled(reader, record));
    const Digest name = facts.name.value_or(Digest());
    if (facts.kind == RecordKind::kWithdrawal) {
      return KeepWithdrawal(cache_folder, rights, name, record);
    }
    const CacheFolder& folder = facts.kind == RecordKind::kRecipe ? recipes : records;
    const bool lacking = !ReadUsable(folder, name).ok();
    if (lacking) CUBIND_RETURN_IF_ERROR(folder.Write(name, Seal(name, record)));
    if (facts.kind != RecordKind::kEntry) return absl::OkStatus();
    ++result.entries;
    if (lacking) ++result.added;
    return ListInManifest(records, facts);
  }));
  return result;
}

}  // namespace cubind
