#include "client/warm/warmer.h"

#include <algorithm>
#include <thread>

#include "client/warm/retarget.h"
#include "client/warm/schedule.h"
#include "common/base/paths.h"
#include "common/plan/error_kind.h"

namespace cubind {
namespace {

constexpr size_t kScheduleWindow = 8192;

bool EndsTheRun(v1::ErrorKind kind) {
  return kind == v1::ERROR_KIND_CANCELLED || kind == v1::ERROR_KIND_UNAVAILABLE ||
         kind == v1::ERROR_KIND_UNAUTHORIZED;
}

// In microseconds. Only the ratios between tasks matter.
uint64_t LikelyCost(const WarmTask& task) {
  if (task.line.cost_micros != 0) return task.line.cost_micros;
  return 30'000 + 200 * task.line.request.source().size();
}

std::string ImageName(const Schedule::Job& job, v1::Format format) {
  const WarmTask& task = *job.task;
  return absl::StrCat(task.number, task.archs.size() > 1 ? "." + task.archs[job.arch].Name() : "",
                      ".", NameOf(format));
}

std::string BakedArchOf(const WarmTask& task) {
  if (task.archs.empty() || task.line_number == 0) return "";
  const std::optional<Arch> old = ArchOfRequest(task.line.request);
  const auto differs = [&](const Arch& arch) { return arch.number != old->number; };
  if (!old || std::none_of(task.archs.begin(), task.archs.end(), differs)) return "";
  return FindBakedArch(task.line.request, *old);
}

class WarmRun {
 public:
  WarmRun(Session& session, TaskStream& tasks, const WarmOptions& options,
          const WarmObserver& observer, size_t jobs)
      : tasks_(tasks),
        options_(options),
        observer_(observer),
        replayer_(session, options.toolkit, options.headers, options.canceller),
        // With one job the order cannot save time, and adjacent lines often share headers.
        schedule_([this] { return ReadTask(); }, jobs == 1 ? 1 : kScheduleWindow),
        working_(jobs) {}

  void Work() {
    while (const std::optional<Schedule::Job> job = Take()) {
      const v1::Reply reply = Run(*job);
      Finish(*job, reply, job->arch == 0 ? BakedArchOf(*job->task) : "");
    }
  }

  WarmResult Watch() {
    const auto start = Schedule::Clock::now();
    MutexLock lock(mutex_);
    while (working_ > 0) {
      const bool idle =
          finished_.wait_for(mutex_, std::chrono::milliseconds(200)) == std::cv_status::timeout;
      if (!idle || !observer_.on_progress) continue;
      const uint64_t total = tasks_.ExpectedRequests();
      observer_.on_progress(
          {result_.counts, total, time_left_.Estimate(Schedule::Clock::now() - start, total)});
    }
    result_.warnings = replayer_.Warnings();
    return result_;
  }

 private:
  // The Schedule calls it from Take.
  std::shared_ptr<const WarmTask> ReadTask() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    std::shared_ptr<const WarmTask> task = tasks_.Next();
    if (task != nullptr) time_left_.Expect(task->requests(), LikelyCost(*task));
    return task;
  }

  std::optional<Schedule::Job> Take() {
    MutexLock lock(mutex_);
    if (!result_.stopped && options_.canceller != nullptr && options_.canceller->cancelled()) {
      result_.stopped = ToError(Cancelled("interrupted"));
    }
    std::optional<Schedule::Job> job;
    if (!result_.stopped) job = schedule_.Take(Schedule::Clock::now());
    if (!job && --working_ == 0) finished_.notify_one();
    return job;
  }

  v1::Reply Run(const Schedule::Job& job) {
    v1::Reply reply;
    absl::StatusOr<v1::Request> request = replayer_.RequestFor(*job.task, job.arch);
    absl::Status status = request.status();
    if (status.ok()) {
      request->set_background(true);
      request->set_omit_image(options_.out.empty());
      request->set_cache_only(options_.check);
      request->set_report_reads(options_.report_reads);
      request->set_explain(options_.explain);
      request->set_confirm_stored(options_.confirm_stored);
      reply = replayer_.Send(*job.task, *request);
      if (reply.has_error() || options_.out.empty()) return reply;
      status = WriteFileAtomically(JoinPath(options_.out, ImageName(job, reply.format())),
                                   reply.image());
    }
    if (!status.ok()) *reply.mutable_error() = ToError(status);
    return reply;
  }

  void Finish(const Schedule::Job& job, const v1::Reply& reply, std::string baked_arch) {
    const WarmTask& task = *job.task;
    const v1::ErrorKind kind = reply.error().kind();
    MutexLock lock(mutex_);
    if (EndsTheRun(kind)) {
      if (!result_.stopped) result_.stopped = reply.error();
      return;
    }
    const bool compiled = reply.cache() == v1::CACHE_TIER_MISS;
    schedule_.Finish(job, reply.compile_micros());
    time_left_.Done(LikelyCost(task), compiled);

    WarmOutcome outcome{.task = task, .reply = reply, .baked_arch = std::move(baked_arch)};
    if (!task.archs.empty()) outcome.arch = task.archs[job.arch];
    // Compile errors are cached only in memory, so --check cannot demand that they hit.
    outcome.expected = task.line.expect_error &&
                       (kind == v1::ERROR_KIND_COMPILE_ERROR || kind == v1::ERROR_KIND_NOT_CACHED);
    WarmCounts& counts = result_.counts;
    if (!reply.has_error()) {
      ++(compiled ? counts.compiled : counts.hits);
      if (reply.not_stored()) ++counts.not_stored;
    } else {
      ++counts.failed;
      if (outcome.expected) ++counts.expected_failures;
      if (!outcome.expected && kind == v1::ERROR_KIND_NOT_CACHED) ++counts.missing;
    }
    if (observer_.on_outcome) observer_.on_outcome(outcome);
  }

  TaskStream& tasks_;
  const WarmOptions& options_;
  const WarmObserver& observer_;
  Replayer replayer_;

  Mutex mutex_;
  CondVar finished_;
  Schedule schedule_ ABSL_GUARDED_BY(mutex_);
  TimeLeft time_left_ ABSL_GUARDED_BY(mutex_);
  WarmResult result_ ABSL_GUARDED_BY(mutex_);
  size_t working_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

WarmResult Warm(Session& session, TaskStream& tasks, const WarmOptions& options,
                const WarmObserver& observer) {
  size_t jobs = options.jobs;
  if (jobs == 0) {
    v1::StatsReply stats;
    const absl::Status status =
        session.Call("Stats", v1::StatsRequest(), &stats, {.canceller = options.canceller});
    if (!status.ok()) return {.stopped = ToError(status)};
    // A few more than the workers, so that one is queued whenever a worker comes free.
    jobs = stats.max_workers() + 1 + stats.max_workers() / 8;
  }
  WarmRun run(session, tasks, options, observer, jobs);
  std::vector<std::jthread> threads;
  threads.reserve(jobs);
  for (size_t i = 0; i < jobs; ++i) threads.emplace_back([&] { run.Work(); });
  return run.Watch();
}

}  // namespace cubind
