#include "server/store/remote/link.h"

#include <spdlog/spdlog.h>

#include <deque>

#include "common/base/text.h"

namespace cubind {
namespace {

constexpr size_t kMostLinkThreads = 64;
constexpr int kFailuresThatOpen = 3;
constexpr int kWriteTimeFactor = 4;
constexpr std::chrono::milliseconds kFirstProbe(250);
constexpr std::chrono::milliseconds kRarestProbe(5000);
// A server that fails again this soon is left alone for longer each time, up to as long again.
constexpr std::chrono::milliseconds kRelapseTime(60000);

}  // namespace

struct Link::Errand {
  Errand(Task work, std::chrono::milliseconds timeout) : task(std::move(work)), deadline(timeout) {}

  const Task task;
  Deadline deadline;
  CondVar done;
  // Guarded by the Crew's mutex.
  std::optional<absl::Status> status;
};

// Shared with the threads, which may outlive the Link.
struct Link::Crew {
  void Work() {
    MutexLock lock(mutex);
    while (!stopping) {
      if (queue.empty()) {
        const bool unwanted = wake.wait_for(mutex, kRelapseTime) == std::cv_status::timeout;
        if (unwanted && queue.empty()) break;
        continue;
      }
      const std::shared_ptr<Errand> errand = std::move(queue.front());
      queue.pop_front();
      ++busy;
      mutex.unlock();
      absl::Status status = errand->task(*backend, errand->deadline);
      mutex.lock();
      --busy;
      errand->status = std::move(status);
      errand->done.notify_one();
    }
    --threads;
    gone.notify_one();
  }

  std::unique_ptr<Backend> backend;
  Mutex mutex;
  CondVar wake;
  CondVar gone;
  std::deque<std::shared_ptr<Errand>> queue ABSL_GUARDED_BY(mutex);
  size_t threads ABSL_GUARDED_BY(mutex) = 0;
  size_t busy ABSL_GUARDED_BY(mutex) = 0;
  bool stopping ABSL_GUARDED_BY(mutex) = false;
};

Link::Link(std::string name, std::unique_ptr<Backend> backend, std::chrono::milliseconds timeout)
    : name_(std::move(name)),
      has_leases_(backend->has_leases()),
      timeout_(timeout),
      crew_(std::make_shared<Crew>()) {
  crew_->backend = std::move(backend);
  prober_ = std::thread([this] { ProbeWhileDown(); });
}

Link::~Link() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  prober_.join();
  MutexLock lock(crew_->mutex);
  crew_->stopping = true;
  crew_->wake.notify_all();
  const auto until = Deadline::Clock::now() + timeout_;
  while (crew_->threads > 0 && Deadline::Clock::now() < until) {
    crew_->gone.wait_until(crew_->mutex, until);
  }
}

absl::Status Link::Attempt(Purpose purpose, Task task) {
  const auto errand = std::make_shared<Errand>(
      std::move(task), purpose == Purpose::kWrite ? kWriteTimeFactor * timeout_ : timeout_);
  MutexLock lock(crew_->mutex);
  crew_->queue.push_back(errand);
  if (crew_->busy + crew_->queue.size() > crew_->threads && crew_->threads < kMostLinkThreads) {
    ++crew_->threads;
    std::thread([crew = crew_] { crew->Work(); }).detach();
  }
  crew_->wake.notify_one();
  while (!errand->status && !errand->deadline.passed()) {
    errand->done.wait_until(crew_->mutex, errand->deadline.when());
  }
  // If it was this process that stood still, as under a CPU quota, the answer is already here.
  if (!errand->status) errand->done.wait_for(crew_->mutex, timeout_ / 10);
  if (errand->status) return *errand->status;
  std::erase(crew_->queue, errand);
  return errand->deadline.Error();
}

absl::Status Link::Guard(Purpose purpose, Task task) {
  if (!available_) return Unavailable("it is down");
  absl::Status status = Attempt(purpose, std::move(task));
  // A record that is too large says nothing about the server.
  if (!absl::IsOutOfRange(status)) Judge(purpose, status);
  return status;
}

void Link::Judge(Purpose purpose, const absl::Status& status) {
  MutexLock lock(mutex_);
  if (status.ok()) {
    if (purpose == Purpose::kRead) failures_in_a_row_ = 0;
    if (purpose == Purpose::kWrite && !takes_writes_.exchange(true)) {
      spdlog::info("the shared cache {} takes writes again", name_);
    }
    return;
  }
  ++errors_;
  last_error_ = EscapeInvalidUtf8(status.message());
  // Each timeout costs a request its whole wait, so one is enough.
  if (absl::IsDeadlineExceeded(status) || purpose == Purpose::kProbe ||
      (purpose == Purpose::kRead && ++failures_in_a_row_ >= kFailuresThatOpen)) {
    if (!available_.exchange(false)) return;
    spdlog::warn("going on without the shared cache {} until it recovers: {}", name_, last_error_);
    changed_.notify_one();
  } else if (purpose == Purpose::kWrite && takes_writes_.exchange(false)) {
    spdlog::warn("cannot write to the shared cache {}: {}", name_, last_error_);
  }
}

void Link::ProbeWhileDown() {
  const Task probe = [](Backend& backend, Deadline& deadline) {
    return backend.Get(Digest::Of("cubind probe"), 1 << 20, deadline).status();
  };
  // A wrong URL or password then shows in the log at once, and costs no request anything.
  if (const absl::Status first = Attempt(Purpose::kProbe, probe); !first.ok()) {
    Judge(Purpose::kProbe, first);
  }
  std::chrono::milliseconds rest = kFirstProbe;
  MutexLock lock(mutex_);
  while (true) {
    while (!stopping_ && available_) changed_.wait(mutex_);
    const bool relapse = Deadline::Clock::now() - recovered_ < kRelapseTime;
    rest = relapse ? std::min(2 * rest, kRelapseTime) : kFirstProbe;
    for (auto pause = rest; !available_; pause = std::min(2 * pause, kRarestProbe)) {
      if (!stopping_) changed_.wait_for(mutex_, pause);
      if (stopping_) return;
      mutex_.unlock();
      const absl::Status status = Attempt(Purpose::kProbe, probe);
      mutex_.lock();
      if (!status.ok()) last_error_ = EscapeInvalidUtf8(status.message());
      available_ = status.ok();
    }
    if (stopping_) return;
    spdlog::info("the shared cache {} has recovered", name_);
    failures_in_a_row_ = 0;
    takes_writes_ = true;
    recovered_ = Deadline::Clock::now();
  }
}

void Link::AddTo(v1::SharedCacheStats& stats) const {
  MutexLock lock(mutex_);
  stats.set_url(name_);
  stats.set_available(available_);
  stats.set_errors(errors_);
  stats.set_last_error(last_error_);
}

}  // namespace cubind
