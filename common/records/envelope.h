// The form of a record outside the daemon's memory:
//
//   8 bytes   "cubind", a NUL, and the format version, 1
//   32 bytes  the key, so that a renamed or swapped file is noticed
//   32 bytes  SHA-256 of the rest
//   the rest  the record, as one zstd frame that states its size
#pragma once

#include <string>

#include "common/base/digest.h"
#include "common/base/status.h"

namespace cubind {

std::string Seal(const Digest& key, absl::string_view record);

// The record, or why this is not a whole envelope for `key`.
absl::StatusOr<std::string> Unseal(const Digest& key, absl::string_view envelope);

// Whether a file with these first bytes is an envelope of any version, or one that was cut short.
bool StartsLikeEnvelope(absl::string_view start);

}  // namespace cubind
