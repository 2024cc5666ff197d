#include "engines/nvcc/plan/terminal.h"

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/cuda/option_words.h"

namespace cubind::engines::nvcc {

std::vector<std::string> TerminalEnvironment(absl::string_view description) {
  std::map<absl::string_view, absl::string_view> last_lines;
  for (const absl::string_view line : absl::StrSplit(description, '\n')) {
    const absl::string_view name = line.substr(0, line.find('='));
    if (name != line && (Lists(kColourVariables, name) || Lists(kGccVariables, name)))
      last_lines[name] = line;
  }
  std::vector<std::string> variables;
  variables.reserve(last_lines.size());
  for (const auto& [name, line] : last_lines) variables.emplace_back(line);
  return variables;
}

size_t TerminalFilesUsedBy(absl::string_view log) {
  size_t used = 0;
  for (const absl::string_view line : absl::StrSplit(log, '\n', absl::SkipEmpty())) {
    // nvcc and ptxas use no colours.
    if (line.front() == ' ' || absl::StartsWith(line, "ptxas ") || absl::StartsWith(line, "nvcc "))
      continue;
    // The front ends put a number or an escape sequence before the colon.
    for (const char* kind : {"warning: ", "note: ", "error: "}) {
      if (absl::StrContains(line, kind)) return kTerminalFiles.size();
    }
    used = 1;
  }
  return used;
}

}  // namespace cubind::engines::nvcc
