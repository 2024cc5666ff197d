#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"

namespace cubind {

// A limit on something that tenants' active requests hold, such as bytes or calls. Thread-safe.
class Quota {
 public:
  // Holds `amount` of the quota until it is destroyed.
  class Reservation {
   public:
    // Always granted while the quota is unused, so that a request above the total can still run.
    Reservation(Quota& quota, std::string tenant, uint64_t amount);
    Reservation(const Reservation&) = delete;
    ~Reservation();
    bool granted() const { return granted_; }

   private:
    Quota& quota_;
    const std::string tenant_;
    const uint64_t amount_;
    bool granted_ = true;
  };

  // A tenant's further reservations may not take it past half, which leaves room for others.
  explicit Quota(uint64_t total) : total_(total) {}

 private:
  const uint64_t total_;
  Mutex mutex_;
  uint64_t held_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<std::string, uint64_t> held_by_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
