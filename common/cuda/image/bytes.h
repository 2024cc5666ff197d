// Bounds-checked reads of little-endian records. The loader shares this, so it uses only the
// standard library.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace cubind {

static_assert(std::endian::native == std::endian::little, "CUDA runs on little-endian hosts only");

// Empty unless the whole range lies inside `bytes`.
inline std::optional<std::string_view> Slice(std::string_view bytes, uint64_t offset,
                                             uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) return std::nullopt;
  return bytes.substr(offset, size);
}

template <typename Record>
std::optional<Record> RecordAt(std::string_view bytes, uint64_t offset) {
  const std::optional<std::string_view> slice = Slice(bytes, offset, sizeof(Record));
  if (!slice) return std::nullopt;
  Record record;
  std::memcpy(&record, slice->data(), sizeof record);
  return record;
}

}  // namespace cubind
