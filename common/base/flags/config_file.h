// Reads flags from a file, as lines of `name = value`. The reader in CLI11 2.1 gives no line
// numbers, and changes valid values: `"x #c"` becomes `"x`, `[::1]:80` becomes `::1]:8`, and `/my
// folder/x` becomes two values.
#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"

namespace cubind {

struct Setting {
  // As on the command line: `--cache-dir`.
  std::string flag;
  // Several come from a list in brackets.
  std::vector<std::string> values;
  // The file, line and name, for messages.
  std::string place;
};

// Errors never quote a value, since it may hold a password.
absl::StatusOr<std::vector<Setting>> ReadSettings(const std::string& path);

}  // namespace cubind
