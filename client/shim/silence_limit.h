#pragma once

#include <chrono>
#include <cmath>

#include "absl/strings/numbers.h"
#include "client/session/session.h"
#include "client/shim/variables.h"
#include "common/base/process.h"

namespace cubind::shim {

// For a process that serves one call of a job: how long it waits for a silent daemon, and that it
// shares the job's back-off. A value that is not a usable time is ignored.
inline void ReadSilenceLimit(SessionOptions& options) {
  options.backs_off = true;
  if (double seconds = 0;
      absl::SimpleAtod(GetEnv(kSilenceVariable), &seconds) && seconds > 0 && seconds < 1e6) {
    options.silence_limit = std::chrono::milliseconds(std::llround(1000 * seconds));
  }
}

}  // namespace cubind::shim
