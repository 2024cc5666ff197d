#pragma once

#include <string>
#include <vector>

#include "client/cli/run_summary.h"
#include "client/session/session.h"

namespace cubind {

// `cubin run --bundle`: gathers the Entries that a job uses, whether they hit or are compiled.
class JobBundle {
 public:
  // Fails unless the daemon is the user's own, whose folder this process can read, and whose Keys
  // are those that a read-only cache needs.
  static absl::StatusOr<JobBundle> Begin(const SessionOptions& options,
                                         const std::string& run_folder);

  // The file that the job's processes append the names of Entries to.
  const std::string& list() const { return list_; }
  // Returns a line that says what was written.
  absl::StatusOr<std::string> Write(const std::string& path, const RunSummary& summary) const;

 private:
  std::string list_;
  std::string cache_folder_;
  std::vector<std::string> read_only_caches_;
};

}  // namespace cubind
