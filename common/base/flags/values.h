// Flags' values as text.
#pragma once

#include <string>

#include "common/base/flags/flags.h"

namespace cubind {

// Takes `512`, `64K`, `1.5 GiB` and `10GB`. Units without an `i` and with a `B` are powers of 1000.
// CLI11's AsSizeValue refuses `1.5 GiB` and gives `K` and `KB` the same base, and its
// AsNumberWithUnit rounds 10GiB to six digits.
absl::StatusOr<uint64_t> ParseBytes(absl::string_view text);

// Takes `300s`, `250ms`, `1.5m`, `2h`, and a bare number of seconds.
absl::StatusOr<std::chrono::milliseconds> ParseDuration(absl::string_view text);

// Stores `text` in the flag's target, or adds it to a vector.
absl::Status SetFlag(const Flag& flag, absl::string_view text);

// The target's value as --help shows it. Empty if it is zero or empty.
std::string ShowFlag(const Flag& flag);

}  // namespace cubind
