// The environment variables that the shim reads, and `cubin run` sets.
#pragma once

#include <cstdlib>
#include <string_view>

namespace cubind::shim {

inline constexpr char kShimName[] = "libcubind-shim.so";

inline constexpr char kAnyToolkitVariable[] = "CUBIND_ANY_TOOLKIT";
inline constexpr char kSilenceVariable[] = "CUBIND_SILENCE_SECONDS";
// Set for the real nvcc when it runs a call, so that the ptxas that it starts is left alone too.
inline constexpr char kRealCompilerVariable[] = "CUBIND_IN_REAL_COMPILER";
// `0` turns compiling ahead off.
inline constexpr char kAheadVariable[] = "CUBIND_AHEAD";
// Private to `cubin run --quick`: the level, and the folder that holds the frameworks' own caches.
inline constexpr char kQuickVariable[] = "CUBIND_QUICK_LEVEL";
inline constexpr char kQuickFolderVariable[] = "CUBIND_QUICK_FOLDER";
// Private to `cubin run`: see tally.h.
inline constexpr char kTallyVariable[] = "CUBIND_TALLY";
// Private to `cubin run --bundle`: the file that gains the name of each Entry that the job uses.
inline constexpr char kUsedEntriesVariable[] = "CUBIND_USED_ENTRIES";

// The descriptor on which cubind-shim-client gives the exit code of a call that it has served.
inline constexpr int kExitCodeFd = 199;

// Set, and neither empty nor `0`.
inline bool IsSwitchedOn(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

}  // namespace cubind::shim
