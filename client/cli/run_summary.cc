#include "client/cli/run_summary.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "client/shim/tally.h"

namespace cubind {

RunSummary RunSummary::Of(absl::string_view tally) {
  using Kind = shim::TallyEvent::Kind;
  RunSummary sum;
  for (const absl::string_view line : absl::StrSplit(tally, '\n', absl::SkipEmpty())) {
    shim::TallyEvent event;
    try {
      event = nlohmann::json::parse(line);
    } catch (const nlohmann::json::exception&) {
      continue;  // A full disk has cut the line short.
    }
    const Kind outcome = event.outcome;
    if (!event.note.empty()) sum.notes.insert(event.note);
    if (!event.reason.empty()) ++sum.uncached[{event.engine, event.reason}];
    if (outcome == Kind::kRescued) ++sum.rescued;
    if (outcome == Kind::kRescued || outcome == Kind::kSkipped) continue;
    for (Counts* counts : {&sum.total, &sum.engines[event.engine]}) {
      ++counts->requests;
      if (outcome == Kind::kHit) ++counts->hits;
      if (outcome == Kind::kCompiled) ++counts->compiled;
    }
    sum.spent_seconds += 1e-6 * static_cast<double>(event.spent_micros);
    if (outcome == Kind::kFailed) ++sum.failed;
    if (outcome == Kind::kLocal) ++sum.in_process;
    if (outcome == Kind::kHit) {
      const int64_t saved = std::max<int64_t>(event.compile_micros - event.spent_micros, 0);
      sum.saved_seconds += 1e-6 * static_cast<double>(saved);
    }
  }
  return sum;
}

std::string RunSummary::Line(bool caches_aside) const {
  if (total.requests == 0) {
    return absl::StrCat(
        "cubind: no requests; the program may have compiled nothing, ",
        caches_aside ? "" : "found its kernels in its own cache (see --fresh-caches), ",
        "or used a statically linked NVRTC, which cubind cannot reach\n");
  }
  std::string line = absl::StrCat("cubind: ", Counted(total.requests, "request"), ", ",
                                  Counted(total.hits, "hit"), ", ", total.compiled, " compiled, ");
  if (failed != 0) absl::StrAppend(&line, failed, " failed, ");
  if (in_process != 0) absl::StrAppend(&line, in_process, " compiled in process, ");
  if (rescued != 0) absl::StrAppend(&line, Counted(rescued, "PTX load"), " rescued, ");
  return absl::StrCat(line, HumanSeconds(spent_seconds), " spent, ", HumanSeconds(saved_seconds),
                      " saved\n");
}

std::string RunSummary::ToJson() const {
  const auto counted = [](const Counts& counts) {
    return Json{
        {"requests", counts.requests}, {"hits", counts.hits}, {"compiled", counts.compiled}};
  };
  Json json = counted(total);
  json.update({{"failed", failed},
               {"in_process", in_process},
               {"rescued", rescued},
               {"spent_seconds", spent_seconds},
               {"saved_seconds", saved_seconds},
               {"engines", Json::object()},
               {"uncached", Json::array()},
               {"notes", notes}});
  for (const auto& [engine, counts] : engines) json["engines"][engine] = counted(counts);
  for (const auto& [why, count] : uncached)
    json["uncached"].push_back({{"engine", why.first}, {"reason", why.second}, {"count", count}});
  return json.dump() + "\n";
}

}  // namespace cubind
