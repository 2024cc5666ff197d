// NVRTC's one shortcut: starting from a saved parse of a shared prefix. See docs/prefix-reuse.md.
#include <map>

#include "common/plan/plan.h"
#include "engines/nvrtc/plan/nvrtc.h"
#include "engines/nvrtc/shortcuts/staged_compile.h"
#include "engines/nvrtc/shortcuts/warm_states.h"
#include "server/worker/worker.h"

namespace cubind::engines::nvrtc {
namespace {

// The prefix reads three names that it never spells. The rest has a warning, a name that depends
// on a line and a column, and kernels whose order follows from their name expressions.
constexpr char kPrefixProbeSource[] = R"(#line 1 "probe.cu"
#define JOIN(a, b) a##b
#define KNOWN(a, b) defined(a##b)
#if JOIN(PROBE_, PASTED) || KNOWN(PROBE_, TESTED)
#endif
#include "probe.h"
template <int N> __global__ void probe(int* out) {
  __shared__ int tile[PROBE_LATE];
  int unused;
  tile[*out] = N + __LINE__ + sizeof(__FILE__) + JOIN(PROBE_, EARLY);
  *out = tile[out[1]];
}
)";

internal::Job PrefixProbeJob(const Tool& tool) {
  internal::Job job;
  *job.add_inputs() = NamedInput("probe/probe.cu", kPrefixProbeSource);
  job.add_arguments(absl::StrCat("-arch=compute_", tool.archs.back()));
  job.add_arguments("-DPROBE_LATE=7");
  if (tool.features.contains(kNoCacheOption)) job.add_arguments(kNoCacheOption);
  v1::Header& header = *job.add_inputs();
  header.set_name("probe.h");
  header.set_content("const int JOIN(PROBE_, EARLY) = 3;\n");
  for (const char* expression : {"probe<2>", "probe<1>"}) job.add_name_expressions(expression);
  return job;
}

std::string OutputsOf(internal::JobResult result) {
  result.mutable_entry()->clear_compile_micros();
  return result.entry().SerializeAsString();
}

// Proves, in a worker that has had no job, that this NVRTC can be paused, saved and resumed with
// another text, with the result of a plain compile. Otherwise says what went wrong.
absl::Status ProbePrefixReuse(const Tool& tool, Worker& worker, const Tick& tick) {
  CUBIND_ASSIGN_OR_RETURN(const internal::Hello hello, worker.AwaitHello(tick));
  if (hello.layout().empty()) return Unavailable("a worker's memory cannot be saved here");
  if (!tool.features.contains(kRandomSeedOption))
    return Unavailable("it names symbols after the process id");
  const FileServer no_files = [](const std::string&) { return internal::ServedFile(); };
  internal::ToWorker plain;
  *plain.mutable_job() = PrefixProbeJob(tool);
  const Staging staging = *Staging::Of(plain.job());  // NOLINT(bugprone-unchecked-optional-access)
  constexpr DefineSet kLate = 1;

  for (const internal::ToWorker& stage : {staging.Start(kLate), staging.Stage(0, 1)}) {
    CUBIND_ASSIGN_OR_RETURN(const internal::JobResult paused, worker.Run(stage, no_files, tick));
    if (paused.paused_bytes() == 0) return Unavailable("it does not pause");
  }
  CUBIND_ASSIGN_OR_RETURN(const CheckpointPtr checkpoint, worker.Save(tick));
  if (checkpoint == nullptr) return Unavailable("a worker's memory cannot be saved here");
  const WarmState state({.checkpoint = checkpoint});
  if (state.MayHaveRead("PROBE_LATE") || !state.MayHaveRead("PROBE_PASTED") ||
      !state.MayHaveRead("PROBE_TESTED") || !state.MayHaveRead("PROBE_EARLY")) {
    return Unavailable("its memory does not tell which names it has read");
  }
  CUBIND_ASSIGN_OR_RETURN(const internal::JobResult expected, worker.Run(plain, no_files, tick));
  worker.Rewind(checkpoint);
  CUBIND_ASSIGN_OR_RETURN(internal::JobResult resumed,
                          worker.Run(staging.Last(1, kLate), no_files, tick));
  worker.Rewind(nullptr);
  if (expected.entry().failed() || !staging.Finish(resumed) ||
      OutputsOf(resumed) != OutputsOf(expected)) {
    return Unavailable("a resumed compile differs from a plain one");
  }
  return absl::OkStatus();
}

class PrefixReuse final : public Shortcuts {
 public:
  explicit PrefixReuse(uint64_t budget) : states_(budget) {}

  absl::Status Probe(const Tool& tool, Worker& worker, const Tick& tick) override {
    return ProbePrefixReuse(tool, worker, tick);
  }

  std::unique_ptr<Shortcut> For(const Plan& plan, const Tenant& tenant) override {
    std::optional<Staging> staging = plan.taints ? std::nullopt : Staging::Of(plan.job);
    if (!staging) return nullptr;
    MutexLock lock(mutex_);
    TenantsPrefixes& own = tenants_[tenant.name];
    return std::make_unique<StagedCompile>(plan, tenant, *std::move(staging), states_, own.history,
                                           own.parses);
  }

  void Forget(bool all) override { states_.DropIdle(std::chrono::minutes(all ? 0 : 5)); }
  void Report(v1::StatsReply& stats) const override { states_.Report(stats); }

 private:
  struct TenantsPrefixes {
    PrefixHistory history;
    RunningParses parses;
  };

  WarmStates states_;
  Mutex mutex_;
  std::map<std::string, TenantsPrefixes> tenants_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Shortcuts> MakeShortcuts(const ShortcutOptions& options) {
  return std::make_unique<PrefixReuse>(options.memory);
}

}  // namespace cubind::engines::nvrtc
