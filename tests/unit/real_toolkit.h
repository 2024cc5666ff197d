// The machine's NVRTC, for tests that start real workers.
#pragma once

#include "common/cuda/discovery.h"
#include "server/toolkit/toolkit_probe.h"
#include "tests/unit/support.h"

namespace cubind::test {

// A sanitizer build tests the daemon's side against the worker of the ordinary build.
inline std::string ProgramFolder() {
  const std::string build = GetEnv("CUBIND_BUILD_DIR");
  return build.empty() ? InstallFolder() : build + "/bin";
}

inline WorkerOptions UsualOptions() { return {.program = ProgramFolder() + "/cubind-worker"}; }

inline const ToolkitPtr& RealToolkit() {
  static const ToolkitPtr toolkit = [] {
    auto groups = UsualToolkitPlaces();
    groups.push_back({ProgramFolder() + "/../cuda"});
    for (const auto& places : groups) {
      for (const std::string& place : places) {
        for (const ToolkitFiles& files : FindToolkitsAt(place)) {
          return ProbeToolkit(UsualOptions(), files).value().toolkit;
        }
      }
    }
    throw std::runtime_error("no NVRTC was found; run scripts/setup, or set CUDA_HOME");
  }();
  return toolkit;
}

}  // namespace cubind::test
