#pragma once

#include <mutex>
#include <optional>

#include "cubind/v1/request.pb.h"

namespace cubind {

// The job that this process belongs to. A job's first process is the furthest ancestor that has the
// shim preloaded, so the processes of a job agree on it without being told. Thread-safe.
class JobMembership {
 public:
  // Empty if the shim is not preloaded, or the job wants nothing of the daemon.
  std::optional<v1::JobInfo> Describe();

 private:
  std::once_flag found_;
  std::optional<v1::JobInfo> job_;
};

}  // namespace cubind
