#include <array>
#include <map>
#include <memory>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"

namespace cubind {
namespace {

constexpr std::array kTierNames = {"memory", "disk", "shared", "joined", "miss"};

void PrintStatsRow(absl::string_view label, absl::string_view value) {
  Print(absl::StrCat(Painted(Colour::kBold, absl::StrFormat("%-12s", label)), value, "\n"));
}

uint64_t CacheLookups(const v1::StatsReply& stats) {
  uint64_t total = 0;
  for (const auto& [tier, count] : stats.cache()) total += count;
  return total;
}

double ShareOfLookups(uint64_t count, const v1::StatsReply& stats) {
  const uint64_t total = CacheLookups(stats);
  return total == 0 ? 0 : static_cast<double>(count) / static_cast<double>(total);
}

double HitRate(const v1::StatsReply& stats) {
  const uint64_t misses = stats.cache().at("miss") + stats.artifacts().misses();
  const uint64_t all = CacheLookups(stats) + stats.artifacts().hits() + stats.artifacts().misses();
  return all == 0 ? 0 : static_cast<double>(all - misses) / static_cast<double>(all);
}

void PrintKernelCosts(absl::string_view title,
                      const google::protobuf::RepeatedPtrField<v1::KernelCost>& costs) {
  if (costs.empty()) return;
  Print(
      absl::StrCat("\n", Painted(Colour::kBold, title), "\n   slowest     total  misses  name\n"));
  for (const v1::KernelCost& cost : costs) {
    Print(absl::StrFormat("%10s%10s%8d  %s\n", HumanSeconds(cost.slowest_seconds()),
                          HumanSeconds(cost.total_seconds()), cost.misses(),
                          Printable(cost.name())));
  }
}

void PrintStats(const v1::StatsReply& stats, const Address& address) {
  PrintStatsRow("daemon",
                absl::StrCat("cubind ", stats.version(), ", pid ", stats.pid(), ", up ",
                             HumanSeconds(stats.uptime_seconds()), ", at ", address.ToString()));
  const uint64_t fetches = stats.artifacts().hits() + stats.artifacts().misses();
  PrintStatsRow(
      "requests",
      absl::StrFormat("%d%s, with a hit rate of %.1f%%", stats.requests(),
                      fetches == 0 ? "" : absl::StrCat(" and ", fetches, " for artifacts"),
                      100 * HitRate(stats)));
  for (const char* tier : kTierNames) {
    const uint64_t count = stats.cache().at(tier);
    Print(absl::StrFormat("  %-8s %9d %6.1f%%\n", tier, count, 100 * ShareOfLookups(count, stats)));
  }
  std::map<std::string, uint64_t> errors(stats.errors().begin(), stats.errors().end());
  std::erase_if(errors, [](const auto& error) { return error.second == 0; });
  PrintStatsRow("errors",
                errors.empty() ? "none" : absl::StrJoin(errors, ", ", absl::PairFormatter(" ")));
  PrintStatsRow("compiles",
                absl::StrCat(stats.compiles(), ", in ", HumanSeconds(stats.compile_seconds())));
  for (const auto& [engine, count] : std::map<std::string, uint64_t>(
           stats.compiles_by_engine().begin(), stats.compiles_by_engine().end())) {
    Print(absl::StrFormat("  %-8s %9d\n", engine, count));
  }
  for (const v1::UncachedCalls& calls : stats.uncached()) {
    PrintStatsRow("uncached",
                  absl::StrCat(Counted(calls.count(), "call"), " of ", calls.engine(), ": ",
                               absl::StrReplaceAll(NameOf(calls.reason()), {{"_", " "}}), ", in ",
                               HumanSeconds(calls.seconds())));
  }
  if (stats.guesses() + stats.fetched_ahead() > 0) {
    PrintStatsRow("ahead", absl::StrCat(stats.guesses(), " guessed, ", stats.guesses_used(),
                                        " of them used; ", stats.fetched_ahead(), " fetched"));
  }
  if (stats.quick_replies() > 0) {
    PrintStatsRow("quick",
                  absl::StrCat(Counted(stats.quick_replies(), "image"), "; ",
                               Counted(stats.full_builds_pending(), "full build"), " pending"));
  }
  PrintStatsRow("time saved",
                HumanSeconds(stats.saved_seconds() + stats.artifacts().saved_seconds()));
  if (const v1::ArtifactStats& kept = stats.artifacts(); kept.hits() + kept.misses() > 0) {
    PrintStatsRow(
        "artifacts",
        absl::StrCat(Counted(kept.hits(), "hit"), ", ", Counted(kept.misses(), "miss", "misses"),
                     "; ", kept.uploads(), " stored, ", kept.refusals(), " refused; ",
                     HumanSeconds(kept.saved_seconds()), " saved"));
  }
  PrintStatsRow("workers",
                absl::StrCat(stats.busy_workers(), " busy, ", stats.workers(), " alive, at most ",
                             stats.max_workers(), "; ", stats.workers_started(), " started"));
  PrintStatsRow("queue", absl::StrCat(stats.queued(), " waiting"));
  PrintStatsRow("cache", absl::StrCat(HumanBytes(stats.memory_cache_bytes()), " in memory, ",
                                      HumanBytes(stats.disk_cache_bytes()), " on disk; ",
                                      stats.evictions(), " files evicted"));
  for (const v1::SharedCacheStats& shared : stats.shared_caches()) {
    PrintStatsRow(
        "shared",
        absl::StrCat(Printable(shared.url()), shared.read_only() ? " (read-only)" : "",
                     shared.available() ? " is up; " : " is down; ", shared.writes(), " written, ",
                     shared.writes_pending(), " pending, ", shared.writes_dropped(), " dropped; ",
                     shared.records_rejected(), " rejected; ", Counted(shared.errors(), "error"),
                     shared.errors() > 0 ? ", the last: " : "", Printable(shared.last_error())));
  }
  PrintKernelCosts("slowest kernels", stats.slowest_kernels());
  PrintKernelCosts("most-missed kernels", stats.most_missed_kernels());
}

absl::StatusOr<int> RunStats(const CommonFlags& flags) {
  Session session(flags.session);
  v1::StatsReply stats;
  CUBIND_RETURN_IF_ERROR(session.Call("Stats", v1::StatsRequest(), &stats));
  CUBIND_ASSIGN_OR_RETURN(const Address address, session.address());
  for (const char* tier : kTierNames) stats.mutable_cache()->insert({tier, 0});
  stats.mutable_artifacts();
  if (flags.json) {
    Json json = MessageJson(stats);
    for (int i = 0; i < stats.uncached_size(); ++i)
      json["uncached"][i]["reason"] = NameOf(stats.uncached(i).reason());
    json["hit_rate"] = HitRate(stats);
    json["address"] = address.ToString();
    PrintJson(json);
  } else {
    PrintStats(stats, address);
  }
  return 0;
}

}  // namespace

CommandSpec StatsCommand() {
  const auto flags = std::make_shared<CommonFlags>();
  return {.name = "stats",
          .summary = "Show the daemon's hit rate, time saved, workers and costliest kernels",
          .example = "cubin stats\ncubin stats --json | jq .compiles",
          .flags = flags->WithDaemon({flags->Json()}),
          .run = [flags] { return RunStats(*flags); }};
}

}  // namespace cubind
