#pragma once

#include <chrono>

#include "common/base/status.h"

namespace cubind {

// The error for a server that asks its clients to slow down. `retry_after` is the pause that it
// named, or zero.
absl::Status Throttled(absl::string_view message, std::chrono::seconds retry_after);

inline bool IsThrottled(const absl::Status& status) { return absl::IsResourceExhausted(status); }

// The pause that the server named, but five minutes at most. Zero for any other status.
std::chrono::milliseconds RetryAfter(const absl::Status& status);

// Between one and one and a half times `pause`, so that daemons that were turned away together do
// not come back together.
std::chrono::milliseconds WithJitter(std::chrono::milliseconds pause);

}  // namespace cubind
