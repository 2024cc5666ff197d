#include "common/records/records.h"

#include <algorithm>

namespace cubind {
namespace {

std::string TaggedRecord(RecordKind kind, const google::protobuf::MessageLite& message) {
  std::string record(1 + message.ByteSizeLong(), static_cast<char>(kind));
  (void)message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(record.data()) + 1);
  return record;
}

bool ParseTagged(absl::string_view record, RecordKind kind,
                 google::protobuf::MessageLite& message) {
  return KindOfRecord(record) == kind &&
         message.ParseFromArray(record.data() + 1, static_cast<int>(record.size() - 1));
}

}  // namespace

std::string ToRecord(const v1::Manifest& manifest) {
  return TaggedRecord(RecordKind::kManifest, manifest);
}
std::string ToRecord(const v1::LookupSet& set) { return TaggedRecord(RecordKind::kLookupSet, set); }
std::string ToRecord(const v1::Entry& entry) { return TaggedRecord(RecordKind::kEntry, entry); }
std::string ToRecord(const v1::Recipe& recipe) { return TaggedRecord(RecordKind::kRecipe, recipe); }

bool FromRecord(absl::string_view record, v1::Manifest& manifest) {
  return ParseTagged(record, RecordKind::kManifest, manifest);
}
bool FromRecord(absl::string_view record, v1::LookupSet& set) {
  return ParseTagged(record, RecordKind::kLookupSet, set);
}
bool FromRecord(absl::string_view record, v1::Entry& entry) {
  return ParseTagged(record, RecordKind::kEntry, entry);
}
bool FromRecord(absl::string_view record, v1::Recipe& recipe) {
  return ParseTagged(record, RecordKind::kRecipe, recipe);
}

std::optional<RecordKind> KindOfRecord(absl::string_view record) {
  for (const RecordKind kind :
       {RecordKind::kManifest, RecordKind::kLookupSet, RecordKind::kEntry, RecordKind::kRecipe}) {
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
