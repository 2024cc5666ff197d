// How the processes under `cubin run` tell it what they did. `cubin run` names a file in
// CUBIND_TALLY, and each process appends a TallyEvent in one write. The file lasts for that run
// only.
#pragma once

#include <cstdint>

namespace cubind::shim {

struct TallyEvent {
  enum class Kind : int64_t {
    kHit,       // From the cache, or from another request's compile.
    kCompiled,  // By the daemon.
    kLocal,     // By the program's own NVRTC.
    kUnserved,  // Cancelled, or failed under CUBIND_REQUIRED.
    kRescued,   // Not a request: PTX was replaced as it was loaded.
  };
  Kind kind = Kind::kUnserved;
  // How long the program waited.
  int64_t spent_micros = 0;
  // For a hit: how long the compile once took.
  int64_t compile_micros = 0;
};

// Does nothing outside `cubin run`, or after it has ended.
void Tally(const TallyEvent& event);

}  // namespace cubind::shim
