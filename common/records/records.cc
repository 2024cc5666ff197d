#include "common/records/records.h"

namespace cubind {

std::optional<RecordKind> KindOfRecord(absl::string_view record) {
  for (const RecordKind kind :
       {RecordKind::kManifest, RecordKind::kLookupSet, RecordKind::kEntry, RecordKind::kRecipe,
        RecordKind::kWithdrawal, RecordKind::kPrivate}) {
    if (!record.empty() && record.front() == static_cast<char>(kind)) return kind;
  }
  return std::nullopt;
}

Digest EntryKey(const Digest& key, const Digest& set_digest) {
  return Hasher().Add("cubind entry 1").Add(key.view()).Add(set_digest.view()).Finish();
}

v1::Manifest WithLatestSet(const v1::Manifest& older, const Digest& set_digest, int length) {
  v1::Manifest manifest;
  manifest.add_set_digests(set_digest.bytes());
  for (const std::string& digest : older.set_digests()) {
    if (manifest.set_digests_size() == length) break;
    if (digest != set_digest.view()) manifest.add_set_digests(digest);
  }
  return manifest;
}

}  // namespace cubind
