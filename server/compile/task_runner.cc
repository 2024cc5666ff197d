#include "server/compile/task_runner.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/plan/outputs.h"

namespace cubind {
namespace {

Digest PredictionKey(const Plan& plan, const Tenant& tenant) {
  KeyWriter key("prediction");
  key.Add("tool", plan.tool->digest.view());
  // The predicted paths would show a guest what the headers of strangers include.
  key.Add("guest", tenant.guest);
  if (!plan.engine->Compiles()) return key.Finish();
  for (const std::string& folder : plan.search_path) key.Add("folder", folder);
  for (const std::string& file : plan.pre_includes) key.Add("pre-include", file);
  for (const Include& include : ScanIncludes(plan.task.inputs(0).content())) {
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

absl::StatusOr<internal::TaskResult> RunShortcutOrPlain(const Plan& plan,
                                                        std::unique_ptr<Shortcut>& shortcut,
                                                        Worker& worker, FileView& view,
                                                        const Tick& tick) {
  const auto run_plain = [&] { return worker.Run(view.PlainTask(plan), view.Server(), tick); };
  if (!shortcut) return run_plain();
  CUBIND_ASSIGN_OR_RETURN(std::optional<internal::TaskResult> result,
                          shortcut->Run(worker, view, tick));
  const std::string lost = shortcut->WhyLost();
  if (!result) {
    shortcut.reset();
    CUBIND_ASSIGN_OR_RETURN(result, run_plain());
  }
  result->set_shortcut_lost(lost);
  return *std::move(result);
}

v1::WorkerRun RunThatEndsNow(const Worker& worker, std::chrono::nanoseconds time) {
  constexpr std::chrono::microseconds kUnit(1);
  v1::WorkerRun run;
  run.set_worker(worker.pid());
  run.set_start_micros((std::chrono::system_clock::now().time_since_epoch() - time) / kUnit);
  run.set_micros(time / kUnit);
  return run;
}

}  // namespace

std::unique_ptr<Shortcut> TaskRunner::ShortcutFor(const Plan& plan, const Tenant& tenant) const {
  if (!plan.tool->takes_shortcuts ||
      services_.withdrawals.Contains(ShortcutDigest(*plan.tool).view()))
    return nullptr;
  return services_.tools.EngineNamed(plan.tool->engine)->shortcuts->For(plan, tenant);
}

absl::Status TaskRunner::FetchFiles(const Plan& plan, LookupSource& files, const SetPtr& set) {
  return FileView(plan, files, texts_, services_.options.limits).AskAhead(PathsIn(set));
}

absl::StatusOr<Outcome> TaskRunner::Run(const Plan& plan, const Digest& key, const Call& call,
                                        LookupSource& files, Flight& flight) {
  constexpr int kAttempts = 3;
  const Digest prediction = PredictionKey(plan, call.tenant);
  bool shortcuts_allowed = true;
  for (int attempt = 1;; ++attempt) {
    FileView view(plan, files, texts_, services_.options.limits);
    const SetPtr predicted = predictions_.Get(prediction);
    std::vector<std::string> guesses = PathsIn(predicted);
    // An equal request that came a second later would leave the Flight over the clock's answer.
    std::erase_if(guesses, [&](const std::string& path) { return files.IsClock(path); });
    CUBIND_RETURN_IF_ERROR(view.AskAhead(guesses));
    // What is known at the start goes to the worker in one message.
    if (predicted == nullptr && plan.tool->IsExecutable() && !plan.search_path.empty()) {
      CUBIND_RETURN_IF_ERROR(view.Explore(plan.task.inputs(0).content(), nullptr));
    }
    bool shortcut = false;
    std::optional<std::chrono::nanoseconds> time;
    absl::StatusOr<internal::TaskResult> result = plan.engine->Run(plan, [&](const Plan& pass) {
      std::unique_ptr<Shortcut> way = shortcuts_allowed ? ShortcutFor(pass, call.tenant) : nullptr;
      absl::StatusOr<internal::TaskResult> made = RunInWorker(pass, call, view, flight, way, time);
      shortcut |= way != nullptr;
      return made;
    });
    if (time && plan.engine->Compiles() && call.hooks.idle_turn == nullptr)
      counters_.CountCompile(plan.tool->engine, *time);
    if (!result.ok() && view.changed() && attempt < kAttempts) continue;
    // An executable's paused and overlapping steps count towards its memory limit.
    const bool crowded = absl::IsAborted(result.status()) && plan.tool->IsExecutable();
    const std::string made_with = shortcut ? ShortcutDigest(*plan.tool).bytes() : "";
    const bool withdrawn = result.ok() && services_.withdrawals.Contains(made_with);
    if ((absl::IsInternal(result.status()) || crowded || withdrawn) && shortcut) {
      shortcuts_allowed = false;
      continue;
    }
    CUBIND_RETURN_IF_ERROR(result.status());
    if (result->fault() == internal::TaskResult::FAULT_OPTION) {
      return InvalidRequest(
          absl::StripAsciiWhitespace(plan.locations.RestoreLog(result->entry().log())));
    }
    CUBIND_RETURN_IF_ERROR(plan.tool->CheckUnchanged());
    CUBIND_RETURN_IF_ERROR(CheckOutputsWhole(result->entry(), plan.task));
    if (result->timestamps()) view.DependOnTimestamps();
    CUBIND_ASSIGN_OR_RETURN(const SetPtr set, view.SetOf(result->paths()));
    if ((predicted != nullptr || !result->paths().empty()) && !result->entry().failed()) {
      predictions_.Put(prediction, set, set->lookups.SpaceUsedLong());
    }
    auto entry = std::make_shared<v1::Entry>(std::move(*result->mutable_entry()));
    entry->set_key(key.bytes());
    if (plan.tool->IsExecutable()) entry->set_tool_version(plan.tool->version);
    entry->set_set_digest(set->digest.bytes());
    entry->set_shortcut(made_with);
    return Outcome{.entry = std::move(entry),
                   .set = set,
                   .run = result->run(),
                   .shortcut_lost = result->shortcut_lost()};
  }
}

absl::StatusOr<internal::TaskResult> TaskRunner::RunInWorker(
    const Plan& plan, const Call& call, FileView& view, Flight& flight,
    std::unique_ptr<Shortcut>& shortcut, std::optional<std::chrono::nanoseconds>& total_time) {
  size_t published = 0;
  const auto publish = [&] {
    if (std::exchange(published, view.size()) != view.size()) flight.Publish(view.SetSoFar());
  };
  // There is a tick for each file served, and publishing takes time in proportion to all the files
  // so far. Pauses keep it to a small share of the compile.
  std::chrono::steady_clock::time_point next_publish;
  const Tick tick = [&] {
    if (const auto now = std::chrono::steady_clock::now(); now >= next_publish) {
      publish();
      next_publish = now + 50 * (std::chrono::steady_clock::now() - now);
    }
    return call.Check();
  };
  const Ticket ticket{.tool = plan.tool,
                      .tenant = call.tenant.name,
                      .client = call.client,
                      .background = call.request.background(),
                      .hurried = &flight.hurried(),
                      .start = shortcut ? shortcut->BestStart() : nullptr,
                      .single_use = !plan.engine->Compiles(),
                      .memory = plan.engine->limits().memory,
                      .idle_turn = call.hooks.idle_turn};
  CUBIND_ASSIGN_OR_RETURN(const auto lease, services_.pool.Acquire(ticket, tick));
  if (plan.taints) lease->Retire();

  Worker& worker = lease->worker();
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<internal::TaskResult> result =
      RunShortcutOrPlain(plan, shortcut, worker, view, tick);
  // The next request is most likely to be like this one.
  if (!plan.taints) worker.Rewind(shortcut ? shortcut->BestStart() : nullptr);
  if (worker.killed()) shortcut.reset();
  const auto time = std::chrono::steady_clock::now() - start;
  total_time = total_time.value_or(std::chrono::nanoseconds(0)) + time;
  if (result.ok()) *result->mutable_run() = RunThatEndsNow(worker, time);
  // Those who joined would each wait as long again. After a crash they try for themselves.
  if (absl::IsDeadlineExceeded(result.status()) && time >= worker.time_limit()) {
    publish();
    flight.Share(result.status());
  }
  return result;
}

}  // namespace cubind
