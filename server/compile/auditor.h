#pragma once

#include <atomic>
#include <deque>
#include <thread>

#include "server/compile/job_runner.h"
#include "server/compile/result_cache.h"

namespace cubind {

// Compiles a sample of one tenant's staged compiles again, plainly, when a worker is free. If the
// two differ, the Entry is discarded, and prefix reuse ends.
class Auditor {
 public:
  Auditor(const Machine& machine, HeaderTexts& texts, ResultCache& cache)
      : machine_(machine), texts_(texts), cache_(cache) {}
  // Abandons the audits that are left.
  ~Auditor();

  // Call it after the outcome has been stored. Returns at once.
  void Sample(const Plan& plan, const Digest& key, const Tenant& tenant, const Outcome& outcome);

 private:
  struct Audit {
    Plan plan;
    Digest key;
    Tenant tenant;
    Outcome outcome;
  };

  void Work();
  absl::Status Run(const Audit& audit);

  const Machine machine_;
  HeaderTexts& texts_;
  ResultCache& cache_;
  std::atomic<bool> stopping_ = false;
  Mutex mutex_;
  CondVar wake_;
  uint64_t seen_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Audit> queue_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace cubind
