// The environment variables that the shim reads, and `cubin run` sets.
#pragma once

#include <cstdlib>
#include <string_view>

namespace cubind::shim {

inline constexpr char kAnyToolkitVariable[] = "CUBIND_ANY_TOOLKIT";
inline constexpr char kSilenceVariable[] = "CUBIND_SILENCE_SECONDS";
// Private to `cubin run`: see tally.h.
inline constexpr char kTallyVariable[] = "CUBIND_TALLY";

// Set, and neither empty nor `0`.
inline bool IsSwitchedOn(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

}  // namespace cubind::shim
