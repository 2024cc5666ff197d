#pragma once

#include <string>
#include <vector>

#include "server/worker/child/program_files.h"

namespace cubind::engines::nvcc {

// The worker's side of engines/nvcc/plan/terminal.h, for one job.
class CallersTerminal {
 public:
  // For a job that has no caller's terminal, and depends on none.
  CallersTerminal() = default;
  explicit CallersTerminal(const ProgramFiles::Ask& ask);

  // What the job's programs must be started with.
  std::vector<std::string> Environment() const;
  // Adds the Lookups that the result's messages depend on.
  void AddLookups(internal::JobResult& result) const;

 private:
  std::vector<std::string> paths_;
  std::string description_;
};

}  // namespace cubind::engines::nvcc
