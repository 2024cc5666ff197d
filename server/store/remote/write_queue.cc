#include "server/store/remote/write_queue.h"

namespace cubind {
namespace {

// Enough for 50 results a second where a write takes 40 ms, as on S3.
constexpr int kWriterThreads = 8;
// Enough for the breaker to open, if the server is down rather than full.
constexpr int kWriteAttempts = 3;
constexpr std::chrono::milliseconds kBreakerPoll(50);

}  // namespace

WriteQueue::WriteQueue(Link& link, SharedStore& store, uint64_t budget)
    : link_(link), store_(store), budget_(budget) {
  for (int i = 0; i < kWriterThreads; ++i) threads_.emplace_back([this] { Work(); });
}

WriteQueue::~WriteQueue() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WriteQueue::Add(SharedResult result, LeasePtr lease) {
  const uint64_t bytes = result.entry->SpaceUsedLong() + result.set->SpaceUsedLong();
  MutexLock lock(mutex_);
  // Old results may take half of the budget, so that they never crowd out new ones.
  if (bytes_ > 0 && bytes_ + bytes > (result.only_if_absent ? budget_ / 2 : budget_)) {
    if (!result.only_if_absent) ++dropped_;
    return;
  }
  bytes_ += bytes;
  serials_.insert(++last_serial_);
  // Other daemons are waiting for one that has a lease.
  const auto place = lease != nullptr ? queue_.begin() : queue_.end();
  queue_.insert(place, {std::move(result), std::move(lease), bytes, last_serial_});
  wake_.notify_one();
}

void WriteQueue::Work() {
  MutexLock lock(mutex_);
  while (!stopping_) {
    if (queue_.empty()) {
      wake_.wait(mutex_);
      continue;
    }
    if (!link_.available()) {
      for (Item& item : queue_) item.lease = nullptr;
      wake_.wait_for(mutex_, 4 * kBreakerPoll);
      continue;
    }
    Item item = std::move(queue_.front());
    queue_.pop_front();
    mutex_.unlock();
    absl::Status status = store_.Write(item.result);
    // A failed write does not tell a server that is down from one that is full. Reads do.
    if (absl::IsUnavailable(status)) store_.Get(item.result.key);
    mutex_.lock();
    const bool hopeless =
        absl::IsOutOfRange(status) || (++item.failures >= kWriteAttempts &&
                                       (link_.available() || absl::IsDeadlineExceeded(status)));
    if (!status.ok() && !hopeless) {
      queue_.push_front(std::move(item));
      continue;
    }
    if (!status.ok()) ++dropped_;
    bytes_ -= item.bytes;
    serials_.erase(item.serial);
    finished_.notify_all();
  }
}

uint64_t WriteQueue::Flush(Deadline::Clock::time_point until) {
  MutexLock lock(mutex_);
  const uint64_t last = last_serial_;
  while (!serials_.empty() && *serials_.begin() <= last && link_.available() &&
         Deadline::Clock::now() < until) {
    finished_.wait_for(mutex_, kBreakerPoll);
  }
  return std::distance(serials_.begin(), serials_.upper_bound(last));
}

void WriteQueue::AddTo(v1::SharedCacheStats& stats) const {
  MutexLock lock(mutex_);
  stats.set_writes_pending(serials_.size());
  stats.set_writes_dropped(dropped_);
}

}  // namespace cubind
