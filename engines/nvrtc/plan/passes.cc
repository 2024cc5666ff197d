#include "engines/nvrtc/plan/passes.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/files.h"
#include "engines/nvrtc/plan/implicit_names.h"
#include "engines/nvrtc/plan/std_headers.h"

namespace cubind {
namespace {

constexpr char kPreludeName[] = "__cubind_prelude.h";
constexpr absl::string_view kLambdaHeader = "cubind/annotated_lambdas.h";
constexpr char kLongLongWarning[] =
    "cubind: warning: this source does not compile with nvcc's standard headers, so int64_t is "
    "long long here, and names that involve it differ from nvcc's\n";

// How a pass differs from the Plan, apart from its include folders.
struct Remedies {
  bool operator==(const Remedies&) const = default;

  // Our standard headers come before the caller's folders.
  bool hide_host_library = false;
  bool default_device = false;
  bool own_uint64 = false;
  // CCCL 3 refuses C++ before 17, and our C headers can do without it.
  bool old_dialect = false;
  // Included before the source.
  std::set<absl::string_view> headers;
};

std::vector<std::string> SearchPathFor(const Plan& plan, const Remedies& remedies) {
  std::vector<std::string> folders = plan.search_path;
  // A distribution's toolkit has its headers in /usr/include.
  const std::vector<v1::Mount>& toolkit = plan.locations.toolkit_mounts();
  const auto shared = std::ranges::find_if(toolkit, [](const v1::Mount& mount) {
    return FileStamp::Of(mount.folder() + "/stdc-predef.h").has_value();
  });
  if (!remedies.hide_host_library && shared == toolkit.end()) return folders;
  std::erase(folders, kAddedHeaderFolder);
  std::erase(folders, kStdHeaderFolder);
  folders.insert(
      remedies.hide_host_library ? folders.begin() + 1 : std::ranges::find(folders, shared->name()),
      {kAddedHeaderFolder, kStdHeaderFolder});
  return folders;
}

Plan PassFor(const Plan& plan, const Remedies& remedies) {
  Plan pass = plan;
  internal::Job& job = pass.job;
  job.clear_arguments();
  for (const FlagHeader& flag : kFlagHeaders) {
    if (std::ranges::count(plan.pre_includes, flag.path) != 0)
      job.add_arguments(absl::StrCat("--pre-include=", flag.path));
  }
  if (!remedies.headers.empty()) {
    std::string prelude;
    for (const absl::string_view header : remedies.headers)
      absl::StrAppend(&prelude, "#include <", header, ">\n");
    *job.add_inputs() = NamedInput(kPreludeName, std::move(prelude));
    job.add_arguments(absl::StrCat("--pre-include=", kPreludeName));
  }
  if (remedies.default_device) job.add_arguments("-default-device");
  if (remedies.own_uint64) job.add_arguments("-D__CUBIND_OWN_UINT64");
  if (remedies.old_dialect) job.add_arguments("-D__CUBIND_WITHOUT_CCCL");
  for (const std::string& argument : plan.job.arguments()) {
    absl::string_view folder = argument;
    if (!absl::ConsumePrefix(&folder, "-I") || std::ranges::count(plan.search_path, folder) == 0)
      job.add_arguments(argument);
  }
  for (const std::string& folder : SearchPathFor(plan, remedies)) job.add_arguments("-I" + folder);
  return pass;
}

bool Tried(const internal::JobResult& result, absl::string_view path_end) {
  return std::ranges::any_of(
      result.paths(), [&](const std::string& path) { return absl::EndsWith(path, path_end); });
}

// A whole program is a job for nvcc, and so is a function that is marked __host__ alone.
bool NeedsDefaultDevice(absl::string_view log) {
  return absl::StrContains(log, "Consider using -default-device") &&
         !absl::StrContains(log, " main(") &&
         !absl::StrContains(log, "explicitly marked as a __host__");
}

Remedies RemediesAfter(const internal::JobResult& result, Remedies remedies) {
  const std::string& log = result.entry().log();
  if (!remedies.hide_host_library &&
      (ShowsHostLibrary(log) || std::ranges::any_of(result.paths(), ShowsHostLibrary))) {
    // The errors in that library's headers call for no other remedy.
    remedies.hide_host_library = true;
    return remedies;
  }
  if (!result.entry().failed()) return remedies;
  for (const absl::string_view header : HeadersForMissingNames(log))
    remedies.headers.insert(header);
  remedies.own_uint64 |= absl::StrContains(log, "redeclaration of type name \"uint64_t\"");
  remedies.old_dialect |= ShowsOldDialect(log);
  if (absl::StrContains(log, "annotation on lambda")) {
    remedies.default_device = true;
    remedies.headers.insert(kLambdaHeader);
  }
  if (NeedsDefaultDevice(log)) {
    remedies.default_device = true;
    // NVRTC stops at 100 errors, and those to come are often about std's traits, as in CUTLASS.
    if (Tried(result, "/cuda/std/type_traits")) remedies.headers.insert("type_traits");
  }
  return remedies;
}

// Whether the source may have failed because of a header in first/ or added/.
bool MayFailOnOurHeaders(const internal::JobResult& result) {
  const std::string& log = result.entry().log();
  const bool assembled = absl::StrContains(log, "ptxas") && !absl::StrContains(log, "Unresolved");
  return !assembled && std::ranges::any_of(result.paths(), [](const std::string& path) {
    return FolderOf(path) != kStdHeaderFolder && StdHeaders().ContentAt(path);
  });
}

// Runs passes, and remembers the paths and the time of them all.
class Passes {
 public:
  explicit Passes(Engine::RunPass run_pass) : run_pass_(run_pass) {}

  absl::StatusOr<internal::JobResult> Run(const Plan& pass) {
    CUBIND_ASSIGN_OR_RETURN(internal::JobResult result, run_pass_(pass));
    micros_ += result.entry().compile_micros();
    for (const std::string& path : result.paths()) {
      if (seen_.insert(path).second) *paths_.Add() = path;
    }
    return result;
  }

  internal::JobResult Finish(internal::JobResult chosen) {
    *chosen.mutable_paths() = std::move(paths_);
    chosen.mutable_entry()->set_compile_micros(micros_);
    return chosen;
  }

 private:
  Engine::RunPass run_pass_;
  absl::flat_hash_set<std::string> seen_;
  google::protobuf::RepeatedPtrField<std::string> paths_;
  uint64_t micros_ = 0;
};

}  // namespace

bool ShowsHostLibrary(absl::string_view text) {
  constexpr absl::string_view kInternals[] = {"stdc-predef.h", "bits/libc-header-start.h",
                                              "bits/wordsize.h", "bits/c++config.h", "gnu/stubs"};
  return std::ranges::any_of(kInternals,
                             [&](absl::string_view name) { return absl::StrContains(text, name); });
}

bool ShowsOldDialect(absl::string_view log) {
  return absl::StrContains(log, "libcu++ requires at least C++");
}

bool HasLongLongIntegers(absl::string_view path) {
  return absl::EndsWith(path, "/cstdint") || absl::EndsWith(path, "/cuda_pipeline_helpers.h") ||
         absl::EndsWith(path, "/cuda_awbarrier_helpers.h");
}

absl::StatusOr<internal::JobResult> CompileInPasses(const Plan& plan, Engine::RunPass run_pass) {
  if (!plan.job.clean_files()) return run_pass(plan);
  Passes passes(run_pass);
  Remedies remedies;
  internal::JobResult result;
  bool doubtful = false;
  // Remedies are only ever added, and there are few.
  while (true) {
    CUBIND_ASSIGN_OR_RETURN(result, passes.Run(PassFor(plan, remedies)));
    if (result.fault() != internal::JobResult::FAULT_NONE) return passes.Finish(std::move(result));
    // If a pass without remedies has passed, a failure can only be theirs.
    doubtful |= !result.entry().failed() || (remedies == Remedies() && MayFailOnOurHeaders(result));
    Remedies next = RemediesAfter(result, remedies);
    if (next == remedies) break;
    remedies = std::move(next);
  }
  if (!result.entry().failed()) return passes.Finish(std::move(result));
  if (doubtful) {
    // A source that was written for plain NVRTC may rely on its types. The Plan's own arguments
    // have neither first/ nor added/.
    CUBIND_ASSIGN_OR_RETURN(internal::JobResult plain, passes.Run(plan));
    if (plain.fault() != internal::JobResult::FAULT_NONE) return passes.Finish(std::move(plain));
    if (!plain.entry().failed()) {
      if (std::ranges::any_of(plain.paths(), HasLongLongIntegers))
        plain.mutable_entry()->mutable_log()->append(kLongLongWarning);
      return passes.Finish(std::move(plain));
    }
  }
  return passes.Finish(std::move(result));
}

}  // namespace cubind
