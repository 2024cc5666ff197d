#pragma once

#include <string>

#include "common/base/files.h"
#include "common/base/source_text.h"

namespace cubind {

// A small file that a person wrote, such as settings or a secret, as UTF-8 with LF line ends.
inline absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  constexpr uint64_t kLargestTextFile = 1 << 20;
  CUBIND_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kLargestTextFile));
  return CleanSource(path, bytes);
}

}  // namespace cubind
