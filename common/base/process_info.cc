#include "common/base/process_info.h"

#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"

namespace cubind {

std::optional<ProcessInfo> ReadProcessInfo(pid_t pid, bool allow_zombie) {
  const std::string stat = ReadFile(absl::StrCat("/proc/", pid, "/stat")).value_or("");
  // The program's name, in parentheses, may contain anything. proc(5) lists the fields after it.
  const size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<absl::string_view> fields =
      absl::StrSplit(absl::string_view(stat).substr(name_end + 2), ' ');
  constexpr size_t kStartTime = 19;
  ProcessInfo info;
  if (fields.size() <= kStartTime || (fields[0] == "Z" && !allow_zombie) ||
      !absl::SimpleAtoi(fields[1], &info.parent) ||
      !absl::SimpleAtoi(fields[kStartTime], &info.start_ticks)) {
    return std::nullopt;
  }
  return info;
}

}  // namespace cubind
