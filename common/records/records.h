// The kinds of record in a cache, and the keys that they are stored under:
//
//   a Manifest    under the Key of its Plan
//   a LookupSet   under the digest of the record itself
//   an Entry      under EntryKey
//   a Recipe      under EntryKey too, in the folder of common/records/cache_folder.h
//   a Withdrawal  under the digest of the shortcut that it withdraws, in a folder of its own too
//   a PrivateRecord  only in a shared cache, under a key of server/ahead/history.h
//
// A record is one byte that tells its kind, and then the message.
#pragma once

#include <optional>
#include <string>

#include "common/base/digest.h"
#include "cubind/v1/lookup.pb.h"
#include "cubind/v1/stored.pb.h"

namespace cubind {

enum class RecordKind : char {
  kManifest = 'M',
  kLookupSet = 'L',
  kEntry = 'E',
  kRecipe = 'R',
  kWithdrawal = 'W',
  kPrivate = 'P'
};

// The most Lookup sets that the Manifest of a compile lists.
inline constexpr int kManifestLength = 8;

constexpr RecordKind KindOf(const v1::Manifest&) { return RecordKind::kManifest; }
constexpr RecordKind KindOf(const v1::LookupSet&) { return RecordKind::kLookupSet; }
constexpr RecordKind KindOf(const v1::Entry&) { return RecordKind::kEntry; }
constexpr RecordKind KindOf(const v1::Recipe&) { return RecordKind::kRecipe; }
constexpr RecordKind KindOf(const v1::Withdrawal&) { return RecordKind::kWithdrawal; }
constexpr RecordKind KindOf(const v1::PrivateRecord&) { return RecordKind::kPrivate; }

template <typename Message>
std::string ToRecord(const Message& message) {
  std::string record(1 + message.ByteSizeLong(), static_cast<char>(KindOf(message)));
  (void)message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(record.data()) + 1);
  return record;
}

// False if the record is malformed or of another kind.
template <typename Message>
bool FromRecord(absl::string_view record, Message& message) {
  return !record.empty() && record.front() == static_cast<char>(KindOf(message)) &&
         message.ParseFromArray(record.data() + 1, static_cast<int>(record.size() - 1));
}

std::optional<RecordKind> KindOfRecord(absl::string_view record);

Digest EntryKey(const Digest& key, const Digest& set_digest);

// `set_digest`, and then the other sets of `older`, up to `length` in all.
v1::Manifest WithLatestSet(const v1::Manifest& older, const Digest& set_digest, int length);

}  // namespace cubind
