#include "client/cli/job_bundle.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_split.h"
#include "client/cli/cache/bundle.h"
#include "client/cli/report.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/records/own_cache_folder.h"

namespace cubind {

absl::StatusOr<JobBundle> JobBundle::Begin(const SessionOptions& options,
                                           const std::string& run_folder) {
  v1::StatsReply stats;
  CUBIND_RETURN_IF_ERROR(Session(options).Call("Stats", v1::StatsRequest(), &stats));
  if (stats.cache_folder().empty()) {
    return InvalidRequest("--bundle needs a daemon of your own, on this machine; leave out ",
                          "--address and CUBIND_ADDRESS, and one is started");
  }
  // Whoever imports the bundle trusts all of it.
  CUBIND_RETURN_IF_ERROR(CheckOwnCacheFolder(stats.cache_folder()));
  JobBundle bundle;
  bundle.list_ = run_folder + "/used";
  bundle.cache_folder_ = stats.cache_folder();
  bundle.read_only_caches_.assign(stats.read_only_caches().begin(), stats.read_only_caches().end());
  CUBIND_RETURN_IF_ERROR(WriteFileAtomically(bundle.list_, ""));
  return bundle;
}

absl::StatusOr<std::string> JobBundle::Write(const std::string& path,
                                             const RunSummary& summary) const {
  CUBIND_ASSIGN_OR_RETURN(const std::string list, ReadFile(list_));
  absl::flat_hash_set<Digest> seen;
  std::vector<Digest> names;
  for (const absl::string_view bytes :
       absl::StrSplit(list, absl::ByLength(Digest::kSize), absl::SkipEmpty())) {
    const Digest name = Digest::FromBytes(bytes).value_or(Digest());
    if (seen.insert(name).second) names.push_back(name);
  }
  CUBIND_ASSIGN_OR_RETURN(const ExportResult result,
                          ExportBundle(cache_folder_, path, std::move(names), read_only_caches_));
  std::string line =
      absl::StrCat(Printable(path), ": ", Counted(result.entries, "entry", "entries"), ", ",
                   HumanBytes(result.bytes));
  if (summary.in_process > 0) {
    absl::StrAppend(&line, "; it lacks ", Counted(summary.in_process, "compile"),
                    " that ran without the cache, and --report says why");
  }
  return line;
}

}  // namespace cubind
