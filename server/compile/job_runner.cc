#include "server/compile/job_runner.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace cubind {
namespace {

Digest PredictionKey(const Plan& plan) {
  KeyWriter key("prediction");
  key.Add("tool", plan.tool.view());
  for (const std::string& folder : plan.search_path) key.Add("folder", folder);
  for (const std::string& file : plan.pre_includes) key.Add("pre-include", file);
  for (const Include& include : ScanIncludes(plan.job.compile().source())) {
    key.Add("include", include.name);
  }
  return key.Finish();
}

std::vector<std::string> PathsIn(const SetPtr& set) {
  std::vector<std::string> paths;
  if (set == nullptr) return paths;
  for (const auto* part : {&set->lookups.client(), &set->lookups.toolkit()}) {
    for (const v1::Lookup& lookup : *part) paths.push_back(lookup.path());
  }
  return paths;
}

absl::StatusOr<v1::JobResult> RunStagedOrPlain(const Plan& plan,
                                               std::optional<StagedCompile>& staged, Worker& worker,
                                               FileView& view, const Tick& tick) {
  if (staged) {
    CUBIND_ASSIGN_OR_RETURN(std::optional<v1::JobResult> result, staged->Run(worker, view, tick));
    if (result) return *std::move(result);
    staged.reset();
  }
  return RunWithFiles(worker, plan.job, view, tick);
}

}  // namespace

absl::StatusOr<Outcome> JobRunner::Run(const Plan& plan, const Digest& key, const Call& call,
                                       LookupSource& files, Flight& flight) {
  constexpr int kAttempts = 3;
  const Digest prediction = PredictionKey(plan);
  std::optional<StagedCompile> staged =
      StagedCompile::Of(plan, call.tenant, machine_.warm_states, sightings_, parses_);
  for (int attempt = 1;; ++attempt) {
    FileView view(plan, files, texts_, machine_.limits);
    CUBIND_RETURN_IF_ERROR(view.AskAhead(PathsIn(predictions_.Get(prediction))));
    absl::StatusOr<v1::JobResult> result = RunInWorker(plan, call, view, flight, staged);
    if (!result.ok() && view.changed() && attempt < kAttempts) continue;
    if (absl::IsInternal(result.status()) && staged) {
      staged.reset();
      continue;
    }
    CUBIND_RETURN_IF_ERROR(result.status());
    if (result->fault() == v1::JobResult::FAULT_OPTION) {
      return InvalidRequest(
          absl::StripAsciiWhitespace(plan.locations.RestoreLog(result->entry().log())));
    }
    CUBIND_RETURN_IF_ERROR(machine_.toolkits.CheckUnchanged(plan.toolkit));
    CUBIND_ASSIGN_OR_RETURN(const SetPtr set, view.SetOf(result->paths()));
    if (!result->paths().empty() && !result->entry().failed()) {
      predictions_.Put(prediction, set, set->lookups.SpaceUsedLong());
    }
    auto entry = std::make_shared<v1::Entry>(std::move(*result->mutable_entry()));
    entry->set_key(key.bytes());
    entry->set_set_digest(set->digest.bytes());
    return Outcome{.entry = std::move(entry), .set = set, .staged = staged.has_value()};
  }
}

absl::StatusOr<v1::JobResult> JobRunner::RunInWorker(const Plan& plan, const Call& call,
                                                     FileView& view, Flight& flight,
                                                     std::optional<StagedCompile>& staged) {
  size_t published = 0;
  const auto publish = [&] {
    if (std::exchange(published, view.size()) != view.size()) flight.Publish(view.SetSoFar());
  };
  const Tick tick = [&] {
    publish();
    return call.Check();
  };
  const Ticket ticket{.toolkit = plan.toolkit,
                      .tenant = call.tenant.name,
                      .client = call.client,
                      .background = call.request.background(),
                      .hurried = &flight.hurried(),
                      .start = staged ? staged->LikelyStart() : nullptr};
  CUBIND_ASSIGN_OR_RETURN(const auto lease, machine_.pool.Acquire(ticket, tick));
  if (plan.taints) lease->Retire();

  Worker& worker = lease->worker();
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<v1::JobResult> result = RunStagedOrPlain(plan, staged, worker, view, tick);
  // The next request is most likely to be like this one.
  if (!plan.taints) worker.Rewind(staged ? staged->Deepest() : nullptr);
  if (worker.killed()) staged.reset();
  const auto time = std::chrono::steady_clock::now() - start;
  if (plan.job.has_compile()) machine_.counters.CountCompile(time);
  // Those who joined would each wait as long again. After a crash they try for themselves.
  if (absl::IsDeadlineExceeded(result.status()) &&
      time >= machine_.pool.options().worker.job_timeout) {
    publish();
    flight.Share(result.status());
  }
  return result;
}

}  // namespace cubind
