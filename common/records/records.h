// The kinds of record in a cache, and the keys that they are stored under:
//
//   a Manifest    under the Key of its Plan
//   a LookupSet   under the digest of the record itself
//   an Entry      under EntryKey
//   a Recipe      under EntryKey too, in the folder of common/records/recipe_folder.h
//
// A record is one byte that tells its kind, and then the message.
#pragma once

#include <optional>
#include <string>

#include "common/base/digest.h"
#include "cubind/v1/lookup.pb.h"
#include "cubind/v1/stored.pb.h"

namespace cubind {

enum class RecordKind : char { kManifest = 'M', kLookupSet = 'L', kEntry = 'E', kRecipe = 'R' };

// The most Lookup sets that a Manifest lists.
inline constexpr int kManifestLength = 8;

std::string ToRecord(const v1::Manifest& manifest);
std::string ToRecord(const v1::LookupSet& set);
std::string ToRecord(const v1::Entry& entry);
std::string ToRecord(const v1::Recipe& recipe);

// False if the record is malformed or of another kind.
bool FromRecord(absl::string_view record, v1::Manifest& manifest);
bool FromRecord(absl::string_view record, v1::LookupSet& set);
bool FromRecord(absl::string_view record, v1::Entry& entry);
bool FromRecord(absl::string_view record, v1::Recipe& recipe);

std::optional<RecordKind> KindOfRecord(absl::string_view record);

Digest EntryKey(const Digest& key, const Digest& set_digest);

// The sets of `newer`, then those of `older` that it lacks, up to kManifestLength.
v1::Manifest MergeManifests(const v1::Manifest& newer, const v1::Manifest& older);

}  // namespace cubind
