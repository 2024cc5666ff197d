// Flags in a file, as lines of `name = value`. CLI11's own reader is not used: it cuts a quoted
// value short at `#`, and cannot name a line.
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

// No error quotes a value.
absl::StatusOr<std::vector<Setting>> ReadSettings(const std::string& path);

}  // namespace cubind
