#pragma once

#include "common/records/records.h"
#include "common/base/status.h"

namespace cubind {

// What a well-formed record says of itself.
struct CheckedRecord {
  RecordKind kind = RecordKind::kManifest;
  // The name that it must have. A Manifest may have any.
  std::optional<Digest> name;
  // For an Entry or a Recipe.
  Digest key;
  Digest set_digest;
  // For an Entry.
  uint64_t compile_micros = 0;
};

// Takes any bytes.
absl::StatusOr<CheckedRecord> CheckRecord(absl::string_view record);

}  // namespace cubind
