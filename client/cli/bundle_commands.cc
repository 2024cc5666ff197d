#include <algorithm>
#include <memory>

#include "absl/container/flat_hash_set.h"
#include "client/cli/cache/bundle.h"
#include "client/cli/cache/inventory.h"
#include "client/cli/cache_flags.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "client/cli/warm_flags.h"
#include "common/base/output_file.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"
#include "common/records/own_cache_folder.h"

namespace cubind {
namespace {

struct ExportFlags {
  std::string bundle;
  WarmFlags share;
  CacheFlags cache;
};

// Only the daemon can tell which Entries a request uses: that depends on its toolkits.
absl::StatusOr<std::vector<Digest>> EntriesUsedBy(const ExportFlags& flags) {
  Session session(flags.cache.common.session);
  WarmOptions options{.check = true, .report_reads = true};
  CUBIND_ASSIGN_OR_RETURN(WarmItems items, flags.share.Open(session, options));
  absl::flat_hash_set<Digest> seen;
  std::vector<Digest> names;
  std::string first_failure;
  const auto collect = [&](const WarmOutcome& outcome) {
    if (outcome.reply.has_error()) {
      if (outcome.expected || !first_failure.empty()) return;
      first_failure = absl::StrCat(PlaceOf(outcome.item, outcome.arch), ": ",
                                   Printable(outcome.reply.error().message()));
      return;
    }
    for (const std::string& bytes : outcome.reply.entry_keys()) {
      const Digest name = Digest::FromBytes(bytes).value_or(Digest());
      if (seen.insert(name).second) names.push_back(name);
    }
  };
  const WarmResult result = Warm(session, items, options, {.on_outcome = collect});
  if (result.stopped) return ToStatus(*result.stopped);
  if (first_failure.empty()) return names;
  return NotCached("the bundle would lack ", result.counts.failed - result.counts.expected_failures,
                   " of ", Counted(result.counts.requests(), "request"), ", such as ",
                   first_failure, "; run `cubin warm` with the same inputs first");
}

void NoteArtifactsLeftOut(const std::string& folder) {
  const absl::StatusOr<Inventory> inventory = Inventory::Take(folder);
  const auto count =
      !inventory.ok() ? 0 : std::ranges::count_if(inventory->files(), [](const CacheFile& file) {
        return file.facts.ok() && file.facts->artifact && !file.facts->artifact->piece();
      });
  if (count == 0) return;
  PrintNote(absl::StrCat("--only leaves out the cache's ", Counted(count, "Artifact"),
                         ", such as Triton's kernels, because no recording names them; ",
                         "`cubin run --bundle` writes all that a job uses"));
}

absl::StatusOr<int> RunExport(const ExportFlags& flags) {
  CUBIND_RETURN_IF_ERROR(CheckOutput(flags.bundle, flags.share.paths));
  std::optional<std::vector<Digest>> only;
  v1::StatsReply stats;
  if (!flags.share.paths.empty()) {
    CUBIND_ASSIGN_OR_RETURN(only, EntriesUsedBy(flags));
    Session session(flags.cache.common.session);
    CUBIND_RETURN_IF_ERROR(session.Call("Stats", v1::StatsRequest(), &stats));
  } else if (!flags.share.archs.empty() || !flags.share.toolkit.empty()) {
    return InvalidRequest(
        "--arch and --toolkit choose among the requests of --only; give that too");
  }
  CUBIND_ASSIGN_OR_RETURN(const std::string folder, flags.cache.Folder());
  // Whoever imports the bundle trusts all of it.
  if (flags.cache.cache_dir.empty()) CUBIND_RETURN_IF_ERROR(CheckOwnCacheFolder(folder));
  const std::vector baked(stats.read_only_caches().begin(), stats.read_only_caches().end());
  CUBIND_ASSIGN_OR_RETURN(const ExportResult result,
                          ExportBundle(folder, flags.bundle, std::move(only), baked));
  if (!flags.share.paths.empty()) NoteArtifactsLeftOut(folder);
  if (result.skipped > 0) {
    PrintNote(absl::StrCat("left out ", Counted(result.skipped, "damaged or unusable file"),
                           "; `cubin cache prune` removes such files"));
  }
  return PrintResult(
      flags.cache.common.json,
      {{"entries", result.entries}, {"skipped", result.skipped}, {"bytes", result.bytes}},
      absl::StrCat(Printable(flags.bundle), ": ", Counted(result.entries, "entry", "entries"), ", ",
                   HumanBytes(result.bytes)));
}

struct ImportFlags {
  std::string bundle;
  CacheFlags cache;
};

absl::StatusOr<int> RunImport(const ImportFlags& flags) {
  CUBIND_ASSIGN_OR_RETURN(const std::string folder, flags.cache.Folder());
  CUBIND_ASSIGN_OR_RETURN(
      const ImportResult result,
      ImportBundle(flags.bundle, folder,
                   flags.cache.cache_dir.empty() ? ImportTarget::kOwn : ImportTarget::kNamed));
  return PrintResult(flags.cache.common.json,
                     {{"entries", result.entries},
                      {"added", result.added},
                      {"cache_dir", EscapeInvalidUtf8(folder)}},
                     absl::StrCat(Printable(folder), ": added ", result.added, " of ",
                                  Counted(result.entries, "entry", "entries")));
}

}  // namespace

CommandSpec ExportCommand() {
  const auto flags = std::make_shared<ExportFlags>();
  std::vector<Flag> table = {
      {"BUNDLE", "", "The file to write", &flags->bundle, /*required=*/true},
      {"--only", "FILE", "Export just what this input of `cubin warm` uses", &flags->share.paths}};
  std::ranges::move(flags->share.Table(), std::back_inserter(table));
  return {.name = "export",
          .summary = "Write a cache, or one recording's share of it, to one file",
          .example =
              "cubin export all.bundle\n"
              "cubin export app.bundle --only run.jsonl --arch sm_80,sm_90",
          .flags = flags->cache.Table(std::move(table)),
          .rest = &flags->share.source.options,
          .run = [flags] { return RunExport(*flags); }};
}

CommandSpec ImportCommand() {
  const auto flags = std::make_shared<ImportFlags>();
  return {.name = "import",
          .summary = "Add a bundle to a cache folder. Import only bundles whose code you would run",
          .example = "cubin import app.bundle --cache-dir /opt/kernels",
          .flags = flags->cache.Table(
              {{"BUNDLE", "", "A file from `cubin export`", &flags->bundle, /*required=*/true}}),
          .run = [flags] { return RunImport(*flags); }};
}

}  // namespace cubind
