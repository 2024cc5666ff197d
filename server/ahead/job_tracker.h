// Threading: a live request only posts events, and never waits for the tracker. One thread handles
// the events, reads and writes the sequences, and starts BackgroundCalls, each on a thread of its
// own.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "server/ahead/tracked_job.h"

namespace cubind {

// Follows each job's requests, to compile ahead of it and to replace its quick images. See
// docs/internals/ahead.md. Thread-safe.
class JobTracker {
  struct Member;
  struct Observed;

 public:
  // Shows the tracker one live request. It does nothing for a request whose job is not tracked.
  class Watch {
   public:
    Watch(JobTracker& tracker, const Call& call);
    Watch(const Watch&) = delete;

    // The Call to compile: the given one, with the tracker listening in.
    const Call& call() const { return watched_ ? *watched_ : given_; }
    // Whether the job asks for a quick image.
    bool quick() const { return member_ != nullptr && !given_.request.job().quick().empty(); }
    // Must be called once. Marks a reply that was compiled ahead.
    void Answered(v1::Reply& reply);

   private:
    void Missed();

    JobTracker& tracker_;
    const Call& given_;
    const bool ahead_;
    Member* member_ = nullptr;
    std::shared_ptr<Observed> observed_;
    std::optional<JobFiles::Lender> lender_;
    std::optional<Call> watched_;
    std::atomic<bool> missed_ = false;
  };

  explicit JobTracker(Compiler& compiler);
  // Saves the sequences, and stops the background calls.
  ~JobTracker();

  absl::Status Remember(const v1::RememberRequest& request, const Tenant& tenant);
  // Queues the jobs' sequences for the shared caches. It waits for that, but not for long.
  void ShareSequences();

 private:
  using Clock = std::chrono::steady_clock;
  struct Member {
    std::unique_ptr<TrackedJob> job;
    // The requests that have called Enter and not yet Leave.
    int users = 0;
    Clock::time_point last_used;
  };
  using Event = std::function<void(TrackedJob&)>;

  // The request's job, which stays until Leave. Null if the daemon cannot take on more.
  Member* Enter(const v1::Request& request, const Tenant& tenant);
  // `last` is the caller's last event. `bytes` is the size of the request that it entered with.
  void Leave(Member& member, uint64_t bytes, Event last);
  void Post(Member& member, Event event);
  void Wake();

  void Run();
  // Returns whether any job may soon have work to start.
  bool Dispatch();
  // Shares those of the jobs that have been silent for `silence`.
  void SaveSequences(Clock::duration silence);

  Compiler& compiler_;
  size_t rounds_ = 0;
  Mutex mutex_;
  CondVar wake_;
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::function<void()>> events_ ABSL_GUARDED_BY(mutex_);
  // The copies of requests that events hold.
  uint64_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // A guest and a JobInfo.id. Two containers can arrive at the same id.
  using JobName = std::pair<std::string, std::string>;
  // By tenant first. Only the tracker's thread removes one.
  std::map<std::string, std::map<JobName, Member>> jobs_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

// The full result if it is cached, and otherwise one made at the level of Request.job.quick, which
// Reply.quick marks. The level is an option, so a quick result has a Key of its own. A request that
// cannot be compiled quickly is compiled in full. The reply is not counted.
v1::Reply CompileQuickly(Compiler& compiler, const Call& call);

}  // namespace cubind
