#include "server/worker/resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/paths.h"

namespace cubind {
namespace {

std::vector<std::string> WordsOf(const std::string& path) {
  return absl::StrSplit(ReadFile(path).value_or(""), absl::ByAnyChar(" \n"), absl::SkipEmpty());
}

// Empty for `max`, `-1` and a missing word alike.
std::optional<uint64_t> NumberAt(const std::vector<std::string>& words, size_t index) {
  uint64_t number = 0;
  if (index >= words.size() || !absl::SimpleAtoi(words[index], &number)) return std::nullopt;
  return number;
}

std::optional<uint64_t> NumberAfter(const std::vector<std::string>& words, const char* label) {
  return NumberAt(words, std::find(words.begin(), words.end(), label) - words.begin() + 1);
}

std::optional<uint64_t> NumberIn(const std::string& path) { return NumberAt(WordsOf(path), 0); }

std::optional<uint64_t> CgroupFreeMemory(const std::string& cgroup) {
  std::optional<uint64_t> limit = NumberIn(cgroup + "/memory.max");
  const bool version_2 = limit.has_value();
  if (!version_2) limit = NumberIn(cgroup + "/memory.limit_in_bytes");
  constexpr uint64_t kNoLimit = uint64_t{1} << 60;
  if (!limit || *limit > kNoLimit) return std::nullopt;
  const uint64_t used =
      NumberIn(cgroup + (version_2 ? "/memory.current" : "/memory.usage_in_bytes")).value_or(0);
  const std::vector<std::string> stat = WordsOf(cgroup + "/memory.stat");
  const uint64_t cached =
      NumberAfter(stat, version_2 ? "inactive_file" : "total_inactive_file").value_or(0) +
      NumberAfter(stat, version_2 ? "active_file" : "total_active_file").value_or(0);
  return *limit - std::min(*limit, used - std::min(used, cached));
}

}  // namespace

Resources::Resources(std::string root) : root_(std::move(root)) {
  const std::string memberships = ReadFile(root_ + "/proc/self/cgroup").value_or("");
  for (const absl::string_view line : absl::StrSplit(memberships, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const absl::string_view controllers = fields[1];
    if (!controllers.empty() && controllers != "memory" && controllers != "cpu" &&
        controllers != "cpu,cpuacct") {
      continue;
    }
    for (absl::string_view path = fields[2];; path = FolderOf(path)) {
      cgroups_.push_back(absl::StrCat(root_, "/sys/fs/cgroup/", controllers, path));
      if (path.size() <= 1) break;
    }
  }
}

int Resources::UsableCores() const {
  cpu_set_t affinity;
  uint64_t cores = sched_getaffinity(0, sizeof affinity, &affinity) == 0
                       ? CPU_COUNT(&affinity)
                       : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::string& cgroup : cgroups_) {
    const std::vector<std::string> both = WordsOf(cgroup + "/cpu.max");
    const auto quota = both.empty() ? NumberIn(cgroup + "/cpu.cfs_quota_us") : NumberAt(both, 0);
    const auto period = both.empty() ? NumberIn(cgroup + "/cpu.cfs_period_us") : NumberAt(both, 1);
    if (quota && period.value_or(0) > 0) cores = std::min(cores, (*quota + *period - 1) / *period);
  }
  return std::max(1, static_cast<int>(cores));
}

uint64_t Resources::FreeMemory() const {
  const auto kibibytes = NumberAfter(WordsOf(root_ + "/proc/meminfo"), "MemAvailable:");
  uint64_t free = kibibytes ? *kibibytes * 1024 : std::numeric_limits<int64_t>::max();
  for (const std::string& cgroup : cgroups_) {
    free = std::min(free, CgroupFreeMemory(cgroup).value_or(free));
  }
  return free;
}

uint64_t Resources::OomKills() const {
  return NumberAfter(WordsOf(root_ + "/proc/vmstat"), "oom_kill").value_or(0);
}

uint64_t Resources::PrivateMemory(pid_t pid) const {
  const std::vector<std::string> pages = WordsOf(absl::StrCat(root_, "/proc/", pid, "/statm"));
  const uint64_t resident = NumberAt(pages, 1).value_or(0);
  return (resident - std::min(resident, NumberAt(pages, 2).value_or(0))) * getpagesize();
}

uint64_t Resources::GroupMemory(pid_t group) const {
  uint64_t bytes = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator next(root_ + "/proc", error);
       !error && next != std::filesystem::directory_iterator(); next.increment(error)) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(BaseNameOf(next->path().native()), &pid) && getpgid(pid) == group) {
      bytes += PrivateMemory(pid);
    }
  }
  return bytes;
}

}  // namespace cubind
