#pragma once

#include "common/base/status.h"
#include "common/records/records.h"

namespace cubind {

// The facts that are read from a well-formed record.
struct CheckedRecord {
  RecordKind kind = RecordKind::kManifest;
  // The key that the record must be stored under. A Manifest may be under any.
  std::optional<Digest> name;
  // For an Entry or a Recipe.
  Digest key;
  Digest set_digest;
  // For an Entry.
  uint64_t compile_micros = 0;
};

// Safe on untrusted input.
absl::StatusOr<CheckedRecord> CheckRecord(absl::string_view record);

}  // namespace cubind
