#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"

namespace cubind {

// A stock of something, such as bytes or calls, that tenants draw on while their requests are in
// hand. Thread-safe.
class Allowance {
 public:
  // Gives back what was drawn when it is destroyed.
  class Claim {
   public:
    // Always granted if it is for nothing, or if nobody holds anything: the largest request must
    // fit.
    Claim(Allowance& allowance, std::string tenant, uint64_t amount);
    Claim(const Claim&) = delete;
    ~Claim();
    bool granted() const { return granted_; }

   private:
    Allowance& allowance_;
    const std::string tenant_;
    const uint64_t amount_;
    bool granted_ = true;
  };

  // A tenant that holds some may not pass half, which leaves room for the others.
  explicit Allowance(uint64_t total) : total_(total) {}

 private:
  const uint64_t total_;
  Mutex mutex_;
  uint64_t held_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<std::string, uint64_t> held_by_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
