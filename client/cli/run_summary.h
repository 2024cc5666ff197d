// What the processes under `cubin run` did, in sum.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/shim/tally.h"

namespace cubind {

// The kernel's name or else the source's base name, cut to a length that suits a table.
std::string KernelLabel(const shim::TallyEvent& event);

struct RunSummary {
  struct Counts {
    uint64_t requests = 0;
    uint64_t hits = 0;
    uint64_t compiled = 0;
    double spent_seconds = 0;
  };

  // `tally` is the content of the file that client/shim/tally.h describes.
  static RunSummary Of(absl::string_view tally);

  // The summary line. If `caches_aside`, frameworks' own caches were bypassed, so the line does not
  // blame them when there were no requests.
  std::string Line(bool caches_aside) const;
  // What a job that waited long spent its time on, as lines for a terminal. Otherwise empty.
  std::string Details() const;
  // With `kernels`, it has a row for each request.
  std::string ToJson(bool kernels) const;

  // In the order in which they began.
  std::vector<shim::TallyEvent> requests;
  std::vector<shim::TallyEvent> worker_runs;

  // A compiler that is run to make an Artifact counts under its engine, but not here.
  Counts total;
  std::map<std::string, Counts> engines;
  struct Cause {
    std::string engine;
    std::string reason;
    // False for such calls as links and `--version`.
    bool is_compile;
    bool operator<(const Cause& other) const {
      return std::tie(engine, reason, is_compile) <
             std::tie(other.engine, other.reason, other.is_compile);
    }
  };
  struct Calls {
    uint64_t count = 0;
    double seconds = 0;
  };
  std::map<Cause, Calls> uncached;
  // The time of all those calls, without those that were part of another.
  double uncached_seconds = 0;
  // How many compiles lost prefix reuse, by reason.
  std::map<std::string, uint64_t> reuse_lost;
  std::set<std::string> notes;
  uint64_t failed = 0;
  uint64_t in_process = 0;
  uint64_t rescued = 0;
  double saved_seconds = 0;
};

// The job's timeline in the Trace Event Format, which Perfetto opens. Each process has a track, and
// one more for each request that overlaps its others. Each of the daemon's workers has one.
std::string TraceJson(const RunSummary& summary);

}  // namespace cubind
