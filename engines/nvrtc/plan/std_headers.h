// NVRTC has no <stdint.h>, <cmath> or <type_traits>. The files in std_headers/ stand in for them,
// from the last folder on the include path, so that a caller's own come first.
#pragma once

#include <optional>
#include <span>

#include "absl/strings/string_view.h"
#include "common/files/file_index.h"

namespace cubind {

// The name under which the compiler sees that folder. No disk has it.
inline constexpr char kStdHeaderFolder[] = "__cubind/std";

struct StdHeader {
  absl::string_view name;
  absl::string_view content;
};

std::span<const StdHeader> StdHeaders();

// The stand-in that the compiler's `path` names, if any.
std::optional<absl::string_view> StdHeaderAt(absl::string_view path);

// The answer to a Lookup of the folder or of a path in it. Empty for any other path.
std::optional<FileFacts> StdHeaderFacts(absl::string_view path);

}  // namespace cubind
