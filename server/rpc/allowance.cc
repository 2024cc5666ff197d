#include "server/rpc/allowance.h"

namespace cubind {

Allowance::Claim::Claim(Allowance& allowance, std::string tenant, uint64_t amount)
    : allowance_(allowance), tenant_(std::move(tenant)), amount_(amount) {
  if (amount_ == 0) return;
  MutexLock lock(allowance_.mutex_);
  const auto own = allowance_.held_by_.find(tenant_);
  granted_ = (allowance_.held_ == 0 || allowance_.held_ + amount_ <= allowance_.total_) &&
             (own == allowance_.held_by_.end() || own->second + amount_ <= allowance_.total_ / 2);
  if (!granted_) return;
  allowance_.held_ += amount_;
  allowance_.held_by_[tenant_] += amount_;
}

Allowance::Claim::~Claim() {
  if (amount_ == 0 || !granted_) return;
  MutexLock lock(allowance_.mutex_);
  allowance_.held_ -= amount_;
  if ((allowance_.held_by_[tenant_] -= amount_) == 0) allowance_.held_by_.erase(tenant_);
}

}  // namespace cubind
