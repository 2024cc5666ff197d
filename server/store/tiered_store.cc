#include "server/store/tiered_store.h"

namespace cubind {

TieredStore::Found TieredStore::Get(const Digest& key) const {
  for (size_t found = 0; found < tiers_.size(); ++found) {
    Record record = tiers_[found].store->Get(key);
    if (record == nullptr) continue;
    for (size_t faster = 0; faster < found; ++faster) tiers_[faster].store->Put(key, record);
    return {std::move(record), tiers_[found].name};
  }
  return {};
}

void TieredStore::Touch(const Digest& key) const {
  for (const Tier& tier : tiers_) tier.store->Touch(key);
}

}  // namespace cubind
