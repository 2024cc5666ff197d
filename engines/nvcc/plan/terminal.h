// gcc and nvcc's front ends colour their messages on a terminal, and gcc fits them to its width.
// The client describes its terminal in two files, and the worker looks those up as it does headers.
// Only a result with such messages keeps those Lookups, so any other result serves all callers.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind::engines::nvcc {

// Last in Command.environment: the client's folder with the files. It is not in the Key.
inline constexpr char kTerminalVariable[] = "CUBIND_TERMINAL";
// The folder's name in Lookups.
inline constexpr char kTerminalMount[] = "__cubind/terminal";

// Each file has lines of `NAME=value`, which the compilers are given. TERM is among them only if
// the messages go to a terminal. The first concerns all compilers, and the second only gcc.
inline constexpr std::array kTerminalFiles = {"colours", "gcc"};
inline constexpr char kColourVariables[] = "GCC_COLORS NOCOLOR NO_COLOR";
// With these, gcc decides on links to its manual, and on the width of the source lines.
inline constexpr char kGccVariables[] = "TERM COLORTERM GCC_URLS TERM_URLS COLUMNS";

// The variables that the files' joined contents set. Lines with other names are left out.
std::vector<std::string> TerminalEnvironment(absl::string_view description);

// How many of kTerminalFiles, from the first on, can change the look of these messages.
size_t TerminalFilesUsedBy(absl::string_view log);

}  // namespace cubind::engines::nvcc
