// The headers in first/ and added/ are not in the Key, so that the Entries of release 0.1 still
// hit. A result's Lookups show which of them its compile saw. One that was made without a header
// which the Plan would see is served only if that header cannot have changed it.
#pragma once

#include "common/plan/engine.h"

namespace cubind {

// Engine::Accepts for NVRTC.
absl::StatusOr<bool> AcceptsStoredResult(const Plan& plan, const v1::LookupSet& set,
                                         Engine::ReadFiles read);

}  // namespace cubind
