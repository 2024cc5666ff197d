#include "server/store/remote/write_queue.h"

#include <algorithm>

namespace cubind {
namespace {

// Enough for 50 results a second where a write takes 40 ms, as on S3.
constexpr int kWriterThreads = 8;
// Enough for the breaker to open, if the server is down rather than full.
constexpr int kWriteAttempts = 3;
constexpr std::chrono::milliseconds kRetryPause(50);
// While the server throttles writes, the pause doubles from the first to the longest. The attempts
// at one result then span at least two minutes.
constexpr int kThrottledAttempts = 12;
constexpr std::chrono::milliseconds kFirstBackOff(250);
constexpr std::chrono::milliseconds kLongestBackOff(30000);
constexpr std::chrono::milliseconds kBreakerPoll(50);

}  // namespace

WriteQueue::WriteQueue(CircuitBreaker& breaker, SharedStore& store, uint64_t budget)
    : breaker_(breaker), store_(store), budget_(budget) {
  for (int i = 0; i < kWriterThreads; ++i)
    threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
}

WriteQueue::~WriteQueue() {
  // All are stopped before any is joined, so that none starts another write meanwhile.
  for (std::jthread& thread : threads_) thread.request_stop();
}

void WriteQueue::Add(const SharedResult& result, LeasePtr lease) {
  const uint64_t bytes = result.entry->SpaceUsedLong() + result.set->SpaceUsedLong();
  const auto write = [this, result] { return store_.Write(result); };
  Push({result.key, write, std::move(lease), bytes}, /*gives_way=*/result.only_if_absent);
}

void WriteQueue::AddOther(const Digest& key, uint64_t bytes, std::function<absl::Status()> write) {
  Push({key, std::move(write), nullptr, bytes}, /*gives_way=*/true);
}

void WriteQueue::Push(Item item, bool gives_way) {
  MutexLock lock(mutex_);
  // What gives way may take only half of the budget, leaving room for new compiles.
  if (bytes_ > 0 && bytes_ + item.bytes > (gives_way ? budget_ / 2 : budget_)) {
    if (!gives_way) ++dropped_;
    return;
  }
  bytes_ += item.bytes;
  serials_.insert(item.serial = ++last_serial_);
  // A result with a lease goes first, because other daemons are waiting for it.
  const auto place = item.lease != nullptr ? queue_.begin() : queue_.end();
  queue_.insert(place, std::move(item));
  wake_.notify_one();
}

void WriteQueue::Work(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  const auto has_work = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return !queue_.empty(); };
  while (wake_.wait(mutex_, stop, has_work) && !stop.stop_requested()) {
    if (!breaker_.available()) {
      for (Item& item : queue_) item.lease = nullptr;
      wake_.wait_for(mutex_, stop, 4 * kBreakerPoll, [this] { return breaker_.available(); });
      continue;
    }
    if (const auto resume = paused_until_; Deadline::Clock::now() < resume) {
      wake_.wait_until(mutex_, stop, resume, [] { return false; });
      continue;
    }
    Item item = std::move(queue_.front());
    queue_.pop_front();
    mutex_.unlock();
    absl::Status status = item.write();
    // A write fails both on a server that is down and on one that is full. A read fails only on the
    // first, and counts toward opening the breaker.
    if (absl::IsUnavailable(status)) store_.Get(item.key);
    mutex_.lock();
    if (status.ok()) back_off_ = {};
    if (!status.ok() && PrepareRetry(item, status)) {
      queue_.push_front(std::move(item));
      continue;
    }
    if (IsThrottled(status)) breaker_.RecordLostWrite(status);
    if (!status.ok()) ++dropped_;
    refusing_ = absl::IsUnavailable(status);
    bytes_ -= item.bytes;
    serials_.erase(item.serial);
    finished_.notify_all();
  }
}

bool WriteQueue::PrepareRetry(Item& item, const absl::Status& failure) {
  const auto now = Deadline::Clock::now();
  if (IsThrottled(failure)) {
    // Writes that were under way together count as one refusal.
    if (now >= paused_until_) back_off_ = std::clamp(2 * back_off_, kFirstBackOff, kLongestBackOff);
    paused_until_ =
        std::max(paused_until_, now + WithJitter(std::max(back_off_, RetryAfter(failure))));
    return ++item.throttled < kThrottledAttempts;
  }
  if (absl::IsOutOfRange(failure) ||
      (++item.failures >= kWriteAttempts &&
       (breaker_.available() || absl::IsDeadlineExceeded(failure)))) {
    return false;
  }
  // A server that has just begun to fail may only have had a hiccup. One that has refused a whole
  // result is probably full, and pauses would only make the queue grow.
  if (!refusing_) {
    const int failures = std::min(item.failures, kWriteAttempts);
    paused_until_ = std::max(paused_until_, now + WithJitter(kRetryPause * failures * failures));
  }
  return true;
}

void WriteQueue::AwaitRoom(Deadline::Clock::time_point until) {
  MutexLock lock(mutex_);
  while (bytes_ > budget_ / 2 && breaker_.available() && Deadline::Clock::now() < until) {
    finished_.wait_for(mutex_, kBreakerPoll);
  }
}

uint64_t WriteQueue::Flush(Deadline::Clock::time_point until) {
  MutexLock lock(mutex_);
  const uint64_t last = last_serial_;
  while (!serials_.empty() && *serials_.begin() <= last && breaker_.available() &&
         std::max(Deadline::Clock::now(), paused_until_) < until) {
    finished_.wait_for(mutex_, kBreakerPoll);
  }
  return std::distance(serials_.begin(), serials_.upper_bound(last));
}

bool WriteQueue::throttled() const {
  MutexLock lock(mutex_);
  return back_off_.count() > 0;
}

void WriteQueue::AddTo(v1::SharedCacheStats& stats) const {
  MutexLock lock(mutex_);
  stats.set_writes_pending(serials_.size());
  stats.set_writes_dropped(dropped_);
}

}  // namespace cubind
