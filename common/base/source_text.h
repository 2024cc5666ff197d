// Source files as editors save them. NVRTC refuses a UTF-8 byte order mark, and reports success
// for UTF-16, for CR line ends and for a NUL after silently losing kernels.
#pragma once

#include <string>

#include "common/base/files.h"
#include "common/base/status.h"

namespace cubind {

// Whether CleanSource would return `text` as it is. Much quicker than a copy.
bool IsCleanSource(absl::string_view text);

// `text` with LF line ends and no byte order mark, UTF-16 and UTF-32 turned into UTF-8, and any
// closing NULs or Ctrl-Z removed. Other bytes, such as Latin-1's, are kept. A NUL inside, or
// broken UTF-16, is invalid_request, by `name` and position.
absl::StatusOr<std::string> CleanSource(absl::string_view name, absl::string_view text);

// NVRTC takes C strings: it would stop at a NUL and report success for the part before it.
absl::Status CheckNoNul(absl::string_view name, absl::string_view text);

// A small file that a person wrote, such as settings or a secret, as UTF-8 with LF line ends.
inline absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  constexpr uint64_t kLargestTextFile = 1 << 20;
  CUBIND_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kLargestTextFile));
  return CleanSource(path, bytes);
}

}  // namespace cubind
