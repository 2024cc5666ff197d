#pragma once

#include <deque>
#include <stop_token>
#include <thread>

#include "server/compile/job_runner.h"
#include "server/compile/result_cache.h"

namespace cubind {

// Compiles a sample of one tenant's results that came from a Shortcut again, plainly, when a
// worker is free. If the two differ, the Entry is discarded, and that engine's shortcuts end.
class Auditor {
 public:
  Auditor(Services& services, Counters& counters, HeaderTexts& texts, ResultCache& cache)
      : services_(services), counters_(counters), texts_(texts), cache_(cache) {}

  // Call it after the outcome has been stored. Returns at once.
  void Sample(const Plan& plan, const Digest& key, const Tenant& tenant, const Outcome& outcome);

 private:
  struct Audit {
    Plan plan;
    Digest key;
    Tenant tenant;
    Outcome outcome;
  };

  void Work(const std::stop_token& stop);
  absl::Status Run(const Audit& audit, const std::stop_token& stop);

  Services& services_;
  Counters& counters_;
  HeaderTexts& texts_;
  ResultCache& cache_;
  Mutex mutex_;
  CondVar wake_;
  uint64_t seen_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Audit> queue_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace cubind
