#include "server/ahead/job_tracker.h"

#include <algorithm>
#include <future>
#include <utility>

namespace cubind {
namespace {

constexpr size_t kMostJobsOfTenant = 32;
constexpr size_t kLongestId = 64;
constexpr uint64_t kLargestRequest = uint64_t{4} << 20;
constexpr uint64_t kMostHeldBytes = uint64_t{128} << 20;
constexpr std::chrono::minutes kSilenceOfForgottenJob(10);
// A server may run for days after its last compile, and then be killed.
constexpr std::chrono::seconds kSilenceBeforeSharing(10);

}  // namespace

// A copy of a live request, which the events about it share.
struct JobTracker::Observed {
  explicit Observed(v1::Request given) : request(std::move(given)) {
    request.clear_job();
    request.clear_timeout_ms();
    request.clear_report_reads();
    request.clear_client_caches();
  }
  v1::Request request;
  std::string signature;
};

JobTracker::JobTracker(Compiler& compiler) : compiler_(compiler), thread_([this] { Run(); }) {}

JobTracker::~JobTracker() {
  MutexLock lock(mutex_);
  stopping_ = true;
  wake_.notify_one();
}

JobTracker::Watch::Watch(JobTracker& tracker, const Call& call)
    : tracker_(tracker),
      given_(call),
      ahead_(call.request.job().ahead() && !tracker.compiler_.services().options.no_ahead) {
  const v1::Request& request = call.request;
  const bool live = request.verbatim() && !request.cache_only() && !request.background();
  if (live && (ahead_ || !request.job().quick().empty()))
    member_ = tracker.Enter(request, call.tenant);
  if (member_ == nullptr) return;

  observed_ = std::make_shared<Observed>(request);
  if (ahead_) {
    tracker.Post(*member_, [observed = observed_](TrackedJob& job) {
      observed->signature = job.Requested(observed->request);
    });
  }
  JobFiles& files = member_->job->files();
  // A hit is over too soon for background fetches to ask its client about the job's files, so the
  // job's first hit in a shared cache asks for them.
  const CallHooks hooks{.on_miss = [this] { Missed(); },
                        .examine_shared_hit = ahead_ && files.loans() == 0};
  watched_.emplace(Call{request, lender_.emplace(files, call.caller, request.working_directory()),
                        call.tenant, call.client, call.start, hooks, call.toolkit_places});
}

void JobTracker::Watch::Missed() {
  if (missed_.exchange(true)) return;
  lender_->Lend();
  if (!ahead_) return;
  tracker_.Post(*member_, [observed = observed_](TrackedJob& job) {
    job.Missed(observed->signature, observed->request);
  });
}

void JobTracker::Watch::Answered(v1::Reply& reply) {
  if (member_ == nullptr) return;
  if (reply.cache() == v1::CACHE_TIER_SHARED) Missed();
  lender_.reset();

  Compiler& compiler = tracker_.compiler_;
  Counters& counters = compiler.tenants().CountersOf(given_.tenant);
  if (reply.cache() != v1::CACHE_TIER_MISS && member_->job->Claim(reply.key())) {
    reply.set_ahead(true);
    counters.CountCompile(compiler.EngineFor(given_.request),
                          std::chrono::microseconds(reply.compile_micros()));
  }
  const bool remember = ahead_ && reply.cache() != v1::CACHE_TIER_UNSPECIFIED;
  const bool compiled = reply.cache() == v1::CACHE_TIER_MISS || reply.ahead();
  const bool needs_full_build = !reply.quick().empty();
  if (needs_full_build) counters.CountFullBuild(1);
  tracker_.Leave(*member_, given_.request.ByteSizeLong(),
                 [=, observed = observed_, micros = reply.compile_micros()](TrackedJob& job) {
                   if (remember) job.Answered(observed->signature, micros);
                   if (remember && compiled) job.NoteCompile();
                   if (needs_full_build) job.AddFullBuild(observed->request);
                 });
}

absl::Status JobTracker::Remember(const v1::RememberRequest& request, const Tenant& tenant) {
  const v1::Request& remembered = request.request();
  if (compiler_.services().options.no_ahead)
    return InvalidRequest("the daemon was started with --no-ahead");
  if (!remembered.verbatim() || remembered.job().id().empty() ||
      remembered.job().id().size() > kLongestId)
    return InvalidRequest("a remembered request must be verbatim, with a job id of at most ",
                          kLongestId, " bytes");
  if (remembered.ByteSizeLong() > kLargestRequest) return absl::OkStatus();
  Member* const member = Enter(remembered, tenant);
  if (member == nullptr) return Overloaded("the daemon is tracking too many jobs; try again later");
  Leave(*member, remembered.ByteSizeLong(),
        [observed = Observed(remembered), micros = request.compile_micros()](TrackedJob& job) {
          job.Answered(job.Requested(observed.request), micros);
        });
  return absl::OkStatus();
}

JobTracker::Member* JobTracker::Enter(const v1::Request& request, const Tenant& tenant) {
  const uint64_t bytes = request.ByteSizeLong();
  const absl::StatusOr<Workspace*> workspace = compiler_.tenants().WorkspaceOf(tenant);
  const std::string& id = request.job().id();
  if (!workspace.ok() || id.empty() || id.size() > kLongestId || bytes > kLargestRequest)
    return nullptr;
  MutexLock lock(mutex_);
  std::map<JobName, Member>& jobs = jobs_[tenant.name];
  const JobName name(tenant.guest, id);
  // Dispatch trims a tenant's jobs to the limit. The margin is for those that arrive meanwhile.
  const bool full = jobs.size() >= 2 * kMostJobsOfTenant && !jobs.contains(name);
  if (full || held_bytes_ > kMostHeldBytes) return nullptr;
  Member& member = jobs[name];
  if (member.job == nullptr) {
    // The new job may follow the sequence of one that has only just ended.
    events_.emplace_back([this] { SaveSequences(kSilenceBeforeSharing); });
    member.job = std::make_unique<TrackedJob>(compiler_, tenant, (*workspace)->stores().sequences(),
                                              request.job(), [this] { Wake(); });
  }
  ++member.users;
  member.last_used = Clock::now();
  held_bytes_ += bytes;
  return &member;
}

void JobTracker::Leave(Member& member, uint64_t bytes, Event last) {
  Post(member, [this, &member, bytes, last = std::move(last)](TrackedJob& job) {
    last(job);
    MutexLock lock(mutex_);
    --member.users;
    member.last_used = Clock::now();
    held_bytes_ -= bytes;
  });
}

void JobTracker::Post(Member& member, Event event) {
  MutexLock lock(mutex_);
  events_.emplace_back([&member, event = std::move(event)] { event(*member.job); });
  woken_ = true;
  wake_.notify_one();
}

void JobTracker::Wake() {
  MutexLock lock(mutex_);
  woken_ = true;
  wake_.notify_one();
}

void JobTracker::Run() {
  Clock::time_point saved = Clock::now();
  for (bool stopping = false, busy = false; !stopping;) {
    std::vector<std::function<void()>> events;
    {
      MutexLock lock(mutex_);
      // The pool does not announce an idle worker, so a job that has work polls for one.
      if (!woken_ && !stopping_) wake_.wait_for(mutex_, std::chrono::milliseconds(busy ? 10 : 500));
      woken_ = false;
      stopping = stopping_;
      events.swap(events_);
    }
    for (const std::function<void()>& event : events) event();
    if (!stopping) busy = Dispatch();
    if (stopping || Clock::now() - saved > std::chrono::seconds(1)) {
      SaveSequences(stopping ? std::chrono::seconds(0) : kSilenceBeforeSharing);
      saved = Clock::now();
    }
  }
}

void JobTracker::ShareSequences() {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> end = done->get_future();
  {
    MutexLock lock(mutex_);
    events_.emplace_back([this, done] {
      SaveSequences({});
      done->set_value();
    });
  }
  Wake();
  end.wait_for(std::chrono::seconds(5));
}

void JobTracker::SaveSequences(Clock::duration silence) {
  std::vector<std::pair<Clock::time_point, TrackedJob*>> all;
  {
    MutexLock lock(mutex_);
    for (auto& [tenant, jobs] : jobs_) {
      for (auto& [id, member] : jobs) all.emplace_back(member.last_used, member.job.get());
    }
  }
  std::ranges::sort(all);
  for (const auto& [last_used, job] : all) job->SaveSequence(Clock::now() - last_used >= silence);
}

bool JobTracker::Dispatch() {
  std::vector<std::pair<TrackedJob*, Clock::duration>> kept;
  std::vector<std::unique_ptr<TrackedJob>> over;
  {
    MutexLock lock(mutex_);
    for (auto& [tenant, jobs] : jobs_) {
      for (auto next = jobs.begin(); next != jobs.end();) {
        Member& member = next->second;
        const auto silence = member.users > 0 ? Clock::duration() : Clock::now() - member.last_used;
        const bool idle = member.users == 0 && !member.job->working();
        if (idle && (member.job->process_exited() || silence > kSilenceOfForgottenJob ||
                     jobs.size() > kMostJobsOfTenant)) {
          over.push_back(std::move(member.job));
          next = jobs.erase(next);
        } else {
          kept.emplace_back(member.job.get(), silence);
          ++next;
        }
      }
    }
  }
  for (const std::unique_ptr<TrackedJob>& job : over) job->SaveSequence(/*shares=*/true);
  for (const auto& [job, silence] : kept) job->Review(silence);
  // The jobs take turns at the idle workers, beginning with a different one each time.
  if (!kept.empty())
    std::rotate(kept.begin(), kept.begin() + static_cast<ptrdiff_t>(++rounds_ % kept.size()),
                kept.end());
  for (bool started = true; std::exchange(started, false);) {
    for (const auto& [job, silence] : kept) started |= job->StartOne();
  }
  return std::ranges::any_of(kept, [](const auto& one) { return one.first->busy(); });
}

}  // namespace cubind
