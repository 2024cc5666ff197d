#pragma once

#include "cubind/v1/stored.pb.h"

namespace cubind {

// Each appends to `explanation.differences`, and counts what does not fit.

// Everything in which the Keys of two Recipes differ.
void AddKeyDifferences(const v1::Recipe& before, const v1::Recipe& after,
                       v1::Explanation& explanation);

// The paths that both sets tried, and that gave different answers. `recipe` is that of `after`.
void AddFileDifferences(const v1::LookupSet& before, const v1::LookupSet& after,
                        const v1::Recipe& recipe, v1::Explanation& explanation);

}  // namespace cubind
