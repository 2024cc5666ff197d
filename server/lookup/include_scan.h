#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind {

struct Include {
  std::string name;
  bool quoted = false;
  // Inside an `#if` other than the include guard.
  bool conditional = false;
};

// The `#include` lines of a text, whatever `#if` or comment they stand in. A guess at what the
// compiler will read, and never the reason for a result.
std::vector<Include> ScanIncludes(absl::string_view text);

}  // namespace cubind
