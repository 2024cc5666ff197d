#pragma once

#include <memory>

#include "common/records/records.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

// A LookupSet, with the digest that names it.
struct NamedSet {
  v1::LookupSet lookups;
  Digest digest;
};
using SetPtr = std::shared_ptr<const NamedSet>;

inline SetPtr NameSet(v1::LookupSet lookups) {
  const Digest digest = Digest::Of(ToRecord(lookups));
  return std::make_shared<const NamedSet>(NamedSet{std::move(lookups), digest});
}

// What one Plan came to.
struct Outcome {
  std::shared_ptr<const v1::Entry> entry;
  SetPtr set;
  v1::CacheTier tier = v1::CACHE_TIER_MISS;
  // Whether it has just been compiled in stages, rather than plainly.
  bool staged = false;
};

}  // namespace cubind
