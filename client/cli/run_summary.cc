#include "client/cli/run_summary.h"

#include <algorithm>
#include <cstring>

#include "client/cli/json.h"
#include "client/cli/report.h"
#include "client/shim/tally.h"

namespace cubind {

RunSummary RunSummary::Of(absl::string_view tally) {
  using Kind = shim::TallyEvent::Kind;
  RunSummary sum;
  for (shim::TallyEvent event; tally.size() >= sizeof event; tally.remove_prefix(sizeof event)) {
    std::memcpy(&event, tally.data(), sizeof event);
    ++(event.kind == Kind::kRescued ? sum.rescued : sum.requests);
    sum.spent_seconds += 1e-6 * static_cast<double>(event.spent_micros);
    if (event.kind == Kind::kCompiled) ++sum.compiled;
    if (event.kind == Kind::kLocal) ++sum.in_process;
    if (event.kind == Kind::kHit) {
      ++sum.hits;
      const int64_t saved = std::max<int64_t>(event.compile_micros - event.spent_micros, 0);
      sum.saved_seconds += 1e-6 * static_cast<double>(saved);
    }
  }
  return sum;
}

std::string RunSummary::Line(bool caches_aside) const {
  if (requests == 0) {
    return absl::StrCat(
        "cubind: no requests; the program may have compiled nothing, ",
        caches_aside ? "" : "found its kernels in its own cache (see --fresh-caches), ",
        "or used Triton, nvcc or a statically linked NVRTC, which cubind cannot reach\n");
  }
  std::string line = absl::StrCat("cubind: ", Counted(requests, "request"), ", ",
                                  Counted(hits, "hit"), ", ", compiled, " compiled, ");
  if (in_process != 0) absl::StrAppend(&line, in_process, " compiled in process, ");
  if (rescued != 0) absl::StrAppend(&line, Counted(rescued, "PTX load"), " rescued, ");
  return absl::StrCat(line, HumanSeconds(spent_seconds), " spent, ", HumanSeconds(saved_seconds),
                      " saved\n");
}

std::string RunSummary::ToJson() const {
  const Json json = {
      {"requests", requests},          {"hits", hits},       {"compiled", compiled},
      {"in_process", in_process},      {"rescued", rescued}, {"spent_seconds", spent_seconds},
      {"saved_seconds", saved_seconds}};
  return json.dump() + "\n";
}

}  // namespace cubind
