#pragma once

#include <memory>

#include "common/base/digest.h"
#include "cubind/v1/request.pb.h"
#include "cubind/v1/stored.pb.h"

namespace cubind {

// A LookupSet, with the digest that names it.
struct NamedSet {
  v1::LookupSet lookups;
  Digest digest;
};
using SetPtr = std::shared_ptr<const NamedSet>;

// The result of one Plan, and where it came from.
struct Outcome {
  std::shared_ptr<const v1::Entry> entry;
  SetPtr set;
  v1::CacheTier tier = v1::CACHE_TIER_MISS;
  // If it has just been compiled: where and when, and Shortcut::WhyLost.
  v1::WorkerRun run;
  std::string shortcut_lost;
  // As in Reply.
  bool not_stored = false;
};

}  // namespace cubind
