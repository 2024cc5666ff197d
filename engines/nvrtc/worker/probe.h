#pragma once

#include "engines/nvrtc/plan/nvrtc.h"

namespace cubind {

// Proves that this NVRTC reads headers only through the Interposer, and finds out which of
// cubind's own options it knows.
internal::Hello ProbeNvrtc(const Nvrtc& nvrtc);

}  // namespace cubind
