#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/base/mutex.h"
#include "server/worker/worker_pool.h"

namespace cubind {

// The daemon's toolkits. Thread-safe. Each is probed in a worker, which then joins the pool, and is
// probed again if its files are replaced.
class ToolkitRegistry {
 public:
  explicit ToolkitRegistry(WorkerPool& pool) : pool_(pool) {}

  // Adds what the user named. Fails if a path holds no usable toolkit.
  absl::Status AddNamed(const std::vector<std::string>& paths);
  // Adds what is in the usual places, and logs what it has to skip.
  void AddDiscovered();
  // Adds the toolkit at `path`, behind all others, or returns it if it is already here.
  absl::StatusOr<ToolkitPtr> Add(const std::string& path);

  // By where they were found, and then the newest first.
  Toolkits Current();

  // Fails if the files that a new worker would load are no longer this toolkit.
  absl::Status CheckUnchanged(const ToolkitPtr& toolkit);

 private:
  using Stamps = std::vector<std::optional<FileStamp>>;
  struct Install {
    // As given, so that a symlink moved to another version is followed.
    std::string place;
    int rank = 0;
    ToolkitFiles files;
    Stamps stamps;
    absl::StatusOr<ToolkitPtr> toolkit = Unavailable("it has not been probed");
  };

  static std::vector<Install> InstallsAt(const std::string& place, int rank);
  static Stamps StampsOf(const Install& install);
  // NVRTC's wheel has no headers. Such a toolkit uses those of another of its major version.
  void LendHeaders(std::vector<Install>& installs);
  // Probes the installs side by side, and keeps those that pass.
  void ProbeAndKeep(std::vector<Install>& installs) ABSL_EXCLUSIVE_LOCKS_REQUIRED(probing_);
  void ProbeChangedInstalls();

  WorkerPool& pool_;
  // Held for a whole probe, which takes a tenth of a second. Taken before mutex_.
  Mutex probing_;
  Mutex mutex_;
  std::vector<Install> installs_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point checked_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
