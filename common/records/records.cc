#include "common/records/records.h"

#include <algorithm>

namespace cubind {

std::optional<RecordKind> KindOfRecord(absl::string_view record) {
  for (const RecordKind kind : {RecordKind::kManifest, RecordKind::kLookupSet, RecordKind::kEntry,
                                RecordKind::kRecipe, RecordKind::kWithdrawal}) {
    if (!record.empty() && record.front() == static_cast<char>(kind)) return kind;
  }
  return std::nullopt;
}

Digest EntryKey(const Digest& key, const Digest& set_digest) {
  return Hasher().Add("cubind entry 1").Add(key.view()).Add(set_digest.view()).Finish();
}

v1::Manifest MergeManifests(const v1::Manifest& newer, const v1::Manifest& older) {
  v1::Manifest merged;
  for (const v1::Manifest* manifest : {&newer, &older}) {
    for (const std::string& digest : manifest->set_digests()) {
      const auto& kept = merged.set_digests();
      if (kept.size() < kManifestLength &&
          std::find(kept.begin(), kept.end(), digest) == kept.end()) {
        merged.add_set_digests(digest);
      }
    }
  }
  return merged;
}

}  // namespace cubind
