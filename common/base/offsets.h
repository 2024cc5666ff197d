#pragma once

#include <cstring>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind {

// Where `text` has `word`, which must not be empty. For long texts: memmem is several times as fast
// as string_view's search if the word's first character is common.
inline std::vector<size_t> OffsetsOf(absl::string_view word, absl::string_view text) {
  std::vector<size_t> offsets;
  for (size_t from = 0; from < text.size(); from = offsets.back() + word.size()) {
    const void* found = memmem(text.data() + from, text.size() - from, word.data(), word.size());
    if (found == nullptr) break;
    offsets.push_back(static_cast<const char*>(found) - text.data());
  }
  return offsets;
}

}  // namespace cubind
