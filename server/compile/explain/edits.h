#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind {

using Items = std::vector<absl::string_view>;

// One item that was removed, added or replaced.
struct Edit {
  std::optional<size_t> before;
  std::optional<size_t> after;
  // The position in the new list at which it happened.
  size_t position = 0;
};

// A shortest way from one list to the other, in order. For two long lists that differ throughout,
// it is merely a correct one.
std::vector<Edit> EditsBetween(const Items& before, const Items& after);

}  // namespace cubind
