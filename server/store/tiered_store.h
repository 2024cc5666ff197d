#pragma once

#include <functional>
#include <vector>

#include "cubind/v1/request.pb.h"
#include "server/store/store.h"

namespace cubind {

struct Tier {
  v1::CacheTier name;
  Store* store;
};

// Reads several Stores as one, from the fastest to the slowest. It does not own them. Use it only
// for records that never change, since a record in a fast tier hides those in slower ones.
class TieredStore {
 public:
  struct Found {
    // Null on a miss.
    Record record;
    v1::CacheTier tier = v1::CACHE_TIER_MISS;
  };

  explicit TieredStore(std::vector<Tier> tiers) : tiers_(std::move(tiers)) {}

  // Copies what it finds into the faster tiers. A record that is not `usable` counts as absent.
  Found Get(const Digest& key,
            const std::function<bool(const std::string&, const Tier&)>& usable = nullptr) const {
    for (size_t found = 0; found < tiers_.size(); ++found) {
      Record record = tiers_[found].store->Get(key);
      if (record == nullptr || (usable && !usable(*record, tiers_[found]))) continue;
      for (size_t faster = 0; faster < found; ++faster) tiers_[faster].store->Put(key, record);
      return {std::move(record), tiers_[found].name};
    }
    return {};
  }

  void Touch(const Digest& key) const {
    for (const Tier& tier : tiers_) tier.store->Touch(key);
  }

  const std::vector<Tier>& tiers() const { return tiers_; }

 private:
  std::vector<Tier> tiers_;
};

}  // namespace cubind
