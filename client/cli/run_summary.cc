#include "client/cli/run_summary.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "client/shim/tally.h"
#include "common/base/paths.h"

namespace cubind {
namespace {

constexpr size_t kMostRows = 5;

double Seconds(int64_t micros) { return 1e-6 * static_cast<double>(micros); }

// A heading and the rows with the highest counts, or nothing if there are no rows.
std::string CountedRows(absl::string_view heading,
                        std::vector<std::pair<uint64_t, std::string>> rows) {
  if (rows.empty()) return "";
  std::ranges::sort(rows, std::greater());
  std::string text = absl::StrCat("cubind: ", heading, "\n");
  for (size_t i = 0; i < std::min(rows.size(), kMostRows); ++i)
    absl::StrAppendFormat(&text, "  %8d  %s\n", rows[i].first, Printable(rows[i].second));
  if (rows.size() > kMostRows)
    absl::StrAppend(&text, "  and ", Counted(rows.size() - kMostRows, "more reason"), "\n");
  return text;
}

std::vector<shim::TallyEvent> EventsIn(absl::string_view tally) {
  std::vector<shim::TallyEvent> events;
  for (const absl::string_view line : absl::StrSplit(tally, '\n', absl::SkipEmpty())) {
    try {
      events.push_back(nlohmann::json::parse(line));
    } catch (const nlohmann::json::exception&) {
      continue;  // A full disk has cut the line short.
    }
  }
  std::ranges::stable_sort(events, {}, &shim::TallyEvent::start_micros);
  return events;
}

// Tells which events lie within the making of an Artifact. Give it events in the order of their
// start.
class Nesting {
 public:
  bool IsInside(const shim::TallyEvent& event) {
    using Kind = shim::TallyEvent::Kind;
    std::map<std::string, int64_t>& ends = ends_by_process_[event.caller_pid];
    const int64_t end = event.start_micros + event.spent_micros;
    // Artifacts of one kind overlap only because threads make them.
    const bool inside = std::ranges::any_of(ends, [&](const auto& outer) {
      return outer.first != event.engine && end <= outer.second;
    });
    if (event.is_artifact && event.outcome != Kind::kHit && event.outcome != Kind::kSkipped)
      ends[event.engine] = std::max(ends[event.engine], end);
    return inside;
  }

 private:
  std::map<int64_t, std::map<std::string, int64_t>> ends_by_process_;
};

void Count(const shim::TallyEvent& event, RunSummary::Counts& counts) {
  ++counts.requests;
  if (event.outcome == shim::TallyEvent::Kind::kHit) ++counts.hits;
  if (event.outcome == shim::TallyEvent::Kind::kCompiled) ++counts.compiled;
}

}  // namespace

std::string KernelLabel(const shim::TallyEvent& event) {
  constexpr size_t kLongest = 80;
  const absl::string_view label = event.kernel.empty() ? BaseNameOf(event.name) : event.kernel;
  if (label.empty()) return "(no name)";
  return absl::StrCat(label.substr(0, kLongest), label.size() > kLongest ? "..." : "");
}

RunSummary RunSummary::Of(absl::string_view tally) {
  using Kind = shim::TallyEvent::Kind;
  RunSummary sum;
  Nesting nesting;
  for (shim::TallyEvent& event : EventsIn(tally)) {
    const Kind outcome = event.outcome;
    if (outcome == Kind::kWorker) {
      if (!event.reason.empty()) ++sum.reuse_lost[event.reason];
      sum.worker_runs.push_back(std::move(event));
      continue;
    }
    if (!event.note.empty()) sum.notes.insert(event.note);
    const bool is_inside = nesting.IsInside(event);
    const double spent = Seconds(event.spent_micros);
    if (!event.reason.empty()) {
      Calls& calls = sum.uncached[{event.engine, event.reason, outcome != Kind::kSkipped}];
      ++calls.count;
      calls.seconds += spent;
      if (!is_inside && outcome != Kind::kRescued) sum.uncached_seconds += spent;
    }
    if (outcome == Kind::kRescued) ++sum.rescued;
    if (outcome == Kind::kRescued || outcome == Kind::kSkipped) continue;
    Count(event, sum.engines[event.engine]);
    sum.engines[event.engine].spent_seconds += spent;
    if (!is_inside) sum.total.spent_seconds += spent;
    if (!is_inside || event.is_artifact) {
      Count(event, sum.total);
      if (outcome == Kind::kFailed) ++sum.failed;
      if (outcome == Kind::kLocal) ++sum.in_process;
    }
    // Starting the daemon and hashing the toolkit fall to the first request, which may be a miss.
    const double gain = Seconds(event.compile_micros - event.spent_micros);
    if (outcome == Kind::kHit) sum.saved_seconds += gain;
    if (outcome == Kind::kCompiled && !event.is_artifact) sum.saved_seconds += std::min(gain, 0.0);
    sum.requests.push_back(std::move(event));
  }
  sum.saved_seconds = std::max(sum.saved_seconds, 0.0);
  return sum;
}

std::string RunSummary::Line(bool caches_aside) const {
  // Shorter than this, it is only calls such as `--version`.
  constexpr double kNotableSeconds = 1;
  if (total.requests == 0 && uncached_seconds < kNotableSeconds) {
    const std::string caches = Printable(FrameworkCaches());
    return absl::StrCat(
        "cubind: no requests; the program may have compiled nothing, ",
        caches_aside ? ""
                     : absl::StrCat("found its kernels in its own cache (", caches,
                                    caches.empty() ? "" : "; ", "see --fresh-caches), "),
        "or compiled through cuDNN or a statically linked NVRTC, which cubind cannot reach\n");
  }
  std::string line = absl::StrCat("cubind: ", Counted(total.requests, "request"), ", ",
                                  Counted(total.hits, "hit"), ", ", total.compiled, " compiled, ");
  if (failed != 0) absl::StrAppend(&line, failed, " failed, ");
  if (in_process != 0) absl::StrAppend(&line, in_process, " compiled in process, ");
  if (rescued != 0) absl::StrAppend(&line, Counted(rescued, "PTX load"), " rescued, ");
  if (uncached_seconds >= kNotableSeconds)
    absl::StrAppend(&line, HumanSeconds(uncached_seconds), " outside the cache, ");
  return absl::StrCat(line, HumanSeconds(total.spent_seconds), " spent, ",
                      HumanSeconds(saved_seconds), " saved\n");
}

std::string RunSummary::Details() const {
  constexpr double kLongWaitSeconds = 5;
  if (std::max(total.spent_seconds, uncached_seconds) < kLongWaitSeconds) return "";
  std::string text = "cubind: time waited, by engine\n";
  for (const auto& [engine, counts] : engines) {
    absl::StrAppendFormat(&text, "  %8s  %s: %s, %s\n", HumanSeconds(counts.spent_seconds),
                          Printable(engine), Counted(counts.requests, "request"),
                          Counted(counts.hits, "hit"));
  }
  std::vector<shim::TallyEvent> slowest(std::min(requests.size(), kMostRows));
  std::ranges::partial_sort_copy(requests, slowest, std::greater(), &shim::TallyEvent::spent_micros,
                                 &shim::TallyEvent::spent_micros);
  text += "cubind: slowest kernels\n";
  for (const shim::TallyEvent& event : slowest) {
    absl::StrAppendFormat(&text, "  %8s  %s (%s, %s)\n", HumanSeconds(Seconds(event.spent_micros)),
                          Printable(KernelLabel(event)), Printable(event.engine),
                          nlohmann::json(event.outcome).get<std::string>());
  }
  std::vector<std::pair<uint64_t, std::string>> not_cached;
  std::vector<std::pair<uint64_t, std::string>> not_reused;
  not_cached.reserve(uncached.size());
  not_reused.reserve(reuse_lost.size());
  for (const auto& [why, calls] : uncached) {
    not_cached.emplace_back(calls.count, absl::StrCat(why.engine, ": ", why.reason, " (",
                                                      HumanSeconds(calls.seconds), ")"));
  }
  for (const auto& [why, count] : reuse_lost) not_reused.emplace_back(count, why);
  return text + CountedRows("not cached", not_cached) +
         CountedRows("compiled without prefix reuse", not_reused);
}

std::string RunSummary::ToJson(bool kernels) const {
  const auto counted = [](const Counts& counts) {
    return Json{
        {"requests", counts.requests}, {"hits", counts.hits}, {"compiled", counts.compiled}};
  };
  Json json = counted(total);
  json.update({{"failed", failed},
               {"in_process", in_process},
               {"rescued", rescued},
               {"spent_seconds", total.spent_seconds},
               {"saved_seconds", saved_seconds},
               {"uncached_seconds", uncached_seconds},
               {"engines", Json::object()},
               {"uncached", Json::array()},
               {"notes", notes}});
  for (const auto& [engine, counts] : engines) json["engines"][engine] = counted(counts);
  for (const auto& [why, calls] : uncached) {
    json["uncached"].push_back({{"engine", why.engine},
                                {"reason", why.reason},
                                {"is_compile", why.is_compile},
                                {"count", calls.count},
                                {"seconds", calls.seconds}});
  }
  if (kernels) json["kernels"] = Json::array();
  for (size_t i = 0; kernels && i < requests.size(); ++i) {
    const shim::TallyEvent& event = requests[i];
    json["kernels"].push_back(
        {{"engine", event.engine},
         {"name", event.name},
         {"kernel", event.kernel},
         {"outcome", nlohmann::json(event.outcome)},
         {"reason", event.reason},
         {"pid", event.pid},
         {"start_seconds", Seconds(event.start_micros - requests.front().start_micros)},
         {"spent_seconds", Seconds(event.spent_micros)},
         {"compile_seconds", Seconds(event.compile_micros)}});
  }
  return json.dump() + "\n";
}

}  // namespace cubind
