#include "common/files/resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <optional>
#include <set>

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

std::optional<uint64_t> CgroupMemoryLimit(const std::string& cgroup) {
  std::optional<uint64_t> limit = NumberIn(cgroup + "/memory.max");
  if (!limit) limit = NumberIn(cgroup + "/memory.limit_in_bytes");
  if (!limit) return std::nullopt;
  // In version 1, this covers the cgroups above that a container cannot see.
  limit = std::min(
      *limit,
      NumberAfter(WordsOf(cgroup + "/memory.stat"), "hierarchical_memory_limit").value_or(*limit));
  constexpr uint64_t kNoLimit = uint64_t{1} << 60;
  return *limit > kNoLimit ? std::nullopt : limit;
}

// What is in use, apart from the caches that the kernel can drop.
uint64_t CgroupMemoryInUse(const std::string& cgroup) {
  std::optional<uint64_t> used = NumberIn(cgroup + "/memory.current");
  const bool version_2 = used.has_value();
  if (!version_2) used = NumberIn(cgroup + "/memory.usage_in_bytes").value_or(0);
  const std::vector<std::string> stat = WordsOf(cgroup + "/memory.stat");
  const uint64_t cached =
      NumberAfter(stat, version_2 ? "inactive_file" : "total_inactive_file").value_or(0) +
      NumberAfter(stat, version_2 ? "active_file" : "total_active_file").value_or(0) +
      NumberAfter(stat, "slab_reclaimable").value_or(0);
  return *used - std::min(*used, cached);
}

}  // namespace

Resources::Resources(std::string root) : root_(std::move(root)) {
  const std::string memberships = ReadFile(root_ + "/proc/self/cgroup").value_or("");
  for (const absl::string_view line : absl::StrSplit(memberships, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // Version 2 lists no controller. In version 1, controllers that share a hierarchy come in any
    // order. Its folder is named after the list, or can be reached by each controller's own name.
    std::set<absl::string_view> folders;
    for (const absl::string_view controller : absl::StrSplit(fields[1], ',')) {
      if (controller.empty() || controller == "memory" || controller == "cpu") {
        folders.insert({controller, fields[1]});
      }
    }
    for (const absl::string_view folder : folders) {
      for (absl::string_view path = fields[2];; path = FolderOf(path)) {
        cgroups_.push_back(absl::StrCat(root_, "/sys/fs/cgroup/", folder, path));
        if (path.size() <= 1) break;
      }
    }
  }
  killed_as_group_ = std::ranges::any_of(cgroups_, [](const std::string& cgroup) {
    return NumberIn(cgroup + "/memory.oom.group") == 1;
  });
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

std::optional<uint64_t> Resources::MemoryLimit() const {
  std::optional<uint64_t> least;
  for (const std::string& cgroup : cgroups_) {
    const std::optional<uint64_t> limit = CgroupMemoryLimit(cgroup);
    if (limit) least = std::min(*limit, least.value_or(*limit));
  }
  return least;
}

uint64_t Resources::FreeInCgroups() const {
  // Enough for compiles to go on growing until their memory is next checked.
  constexpr uint64_t kLargestReserve = uint64_t{512} << 20;
  uint64_t free = std::numeric_limits<int64_t>::max();
  for (const std::string& cgroup : cgroups_) {
    const std::optional<uint64_t> limit = CgroupMemoryLimit(cgroup);
    if (!limit) continue;
    const uint64_t reserve = killed_as_group_ ? std::min(*limit / 8, kLargestReserve) : 0;
    free = std::min(free, *limit - std::min(*limit, CgroupMemoryInUse(cgroup) + reserve));
  }
  return free;
}

uint64_t Resources::FreeMemory() const {
  const auto kibibytes = NumberAfter(WordsOf(root_ + "/proc/meminfo"), "MemAvailable:");
  return kibibytes ? std::min(*kibibytes * 1024, FreeInCgroups()) : FreeInCgroups();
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
