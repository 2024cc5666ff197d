#include "client/cache/checked_record.h"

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
      return ReadOwnName(entry, checked);
    }
    case RecordKind::kRecipe: {
      v1::Recipe recipe;
      return FromRecord(record, recipe) && ReadOwnName(recipe, checked);
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<CheckedRecord> CheckRecord(absl::string_view record) {
  const std::optional<RecordKind> kind = KindOfRecord(record);
  if (!kind) return InvalidRequest("it holds a record of an unknown kind");
  CheckedRecord checked{.kind = *kind};
  if (!IsWellFormed(record, checked)) return InvalidRequest("it holds a malformed record");
  return checked;
}

}  // namespace cubind
