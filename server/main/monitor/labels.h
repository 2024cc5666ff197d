// How a reply is named, alike in the metrics and the JSON log.
#pragma once

#include <string>

#include "common/plan/error_kind.h"

namespace cubind {

inline std::string TierLabel(int tier) {
  return tier == v1::CACHE_TIER_UNSPECIFIED ? "none" : NameOf(static_cast<v1::CacheTier>(tier));
}

inline std::string OutcomeLabel(int error_kind) {
  return error_kind == 0 ? "ok" : NameOf(static_cast<v1::ErrorKind>(error_kind));
}

}  // namespace cubind
