#include "server/rpc/quota.h"

namespace cubind {

Quota::Reservation::Reservation(Quota& quota, std::string tenant, uint64_t amount)
    : quota_(quota), tenant_(std::move(tenant)), amount_(amount) {
  if (amount_ == 0) return;
  MutexLock lock(quota_.mutex_);
  const auto own = quota_.held_by_.find(tenant_);
  granted_ = (quota_.held_ == 0 || quota_.held_ + amount_ <= quota_.total_) &&
             (own == quota_.held_by_.end() || own->second + amount_ <= quota_.total_ / 2);
  if (!granted_) return;
  quota_.held_ += amount_;
  quota_.held_by_[tenant_] += amount_;
}

Quota::Reservation::~Reservation() {
  if (amount_ == 0 || !granted_) return;
  MutexLock lock(quota_.mutex_);
  quota_.held_ -= amount_;
  if ((quota_.held_by_[tenant_] -= amount_) == 0) quota_.held_by_.erase(tenant_);
}

}  // namespace cubind
