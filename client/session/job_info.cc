#include "client/session/job_info.h"

#include <unistd.h>

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/lazy.h"
#include "client/shim/variables.h"
#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/process_info.h"
#include "frameworks/declared.h"

namespace cubind {
namespace {

// A forked child belongs to the same job. Never destroyed: threads may compile during the exit.
const auto& own_job = *new Lazy<std::optional<v1::JobInfo>>;

bool StartedWithShim(pid_t pid) {
  const std::string environment = ReadFile(absl::StrCat("/proc/", pid, "/environ")).value_or("");
  for (const absl::string_view variable : absl::StrSplit(environment, '\0')) {
    if (absl::StartsWith(variable, "LD_PRELOAD="))
      return absl::StrContains(variable, shim::kShimName);
  }
  return false;
}

std::optional<v1::JobInfo> FindJob() {
  pid_t pid = getpid();
  if (!absl::StrContains(GetEnv("LD_PRELOAD"), shim::kShimName) && !StartedWithShim(pid))
    return std::nullopt;
  std::optional<ProcessInfo> process = ReadProcessInfo(pid);
  if (!process) return std::nullopt;
  while (StartedWithShim(process->parent)) {
    const std::optional<ProcessInfo> parent = ReadProcessInfo(process->parent);
    if (!parent) break;
    pid = process->parent;
    process = parent;
  }
  v1::JobInfo job;
  const std::string boot = ReadFile("/proc/sys/kernel/random/boot_id").value_or("");
  job.set_id(Digest::Of(absl::StrCat(boot, pid, " ", process->start_ticks)).bytes());
  job.set_pid(pid);
  job.set_start_ticks(process->start_ticks);
  return job;
}

// A program that has moved a framework's cache out of the run's folder would keep a quick image.
std::string QuickLevel() {
  const std::string folder = GetEnv(shim::kQuickFolderVariable);
  const auto is_temporary = [&](const char* cache) { return IsInside(GetEnv(cache), folder); };
  if (folder.empty() || !std::ranges::all_of(kQuickCacheVariables, is_temporary)) return "";
  return GetEnv(shim::kQuickVariable);
}

}  // namespace

std::optional<v1::JobInfo> DescribeJob() {
  const bool ahead = GetEnv(shim::kAheadVariable) != "0";
  const std::string quick = QuickLevel();
  if (!ahead && quick.empty()) return std::nullopt;
  std::optional<v1::JobInfo> job =
      own_job.Get([] { return std::make_unique<std::optional<v1::JobInfo>>(FindJob()); });
  if (job) {
    job->set_ahead(ahead);
    job->set_quick(quick);
  }
  return job;
}

}  // namespace cubind
