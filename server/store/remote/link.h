// Threading: every call to a Backend runs on a thread of the Link's, while its caller waits for no
// longer than the Deadline. A thread that is stuck, as on a dead NFS mount, is left behind. One
// more thread probes the server at the start and while the breaker is open. No request waits for a
// probe.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "common/base/mutex.h"
#include "cubind/v1/compiler.pb.h"
#include "server/store/remote/backend.h"

namespace cubind {

// The way to one Backend: timeouts, and a circuit breaker. Thread-safe.
class Link {
 public:
  // It may outlive the call to Run, so it must own all that it uses.
  template <typename T>
  using Operation = std::function<absl::StatusOr<T>(Backend&, Deadline&)>;

  enum class Purpose {
    // A request waits for it. Failures open the breaker.
    kRead,
    // A request waits for it. A server that refuses it may still serve reads.
    kLease,
    // In the background, with more time. A server that refuses it may still serve reads.
    kWrite,
    // The Link's own read. One failure opens the breaker.
    kProbe,
  };

  Link(std::string name, std::unique_ptr<Backend> backend, std::chrono::milliseconds timeout);
  ~Link();

  // Fails at once while the breaker is open.
  template <typename T>
  absl::StatusOr<T> Run(Purpose purpose, Operation<T> operation) {
    const auto result = std::make_shared<T>();
    CUBIND_RETURN_IF_ERROR(Guard(purpose, [=](Backend& backend, Deadline& deadline) {
      CUBIND_ASSIGN_OR_RETURN(*result, operation(backend, deadline));
      return absl::OkStatus();
    }));
    return std::move(*result);
  }

  const std::string& name() const { return name_; }
  bool has_leases() const { return has_leases_; }
  bool available() const { return available_; }
  // Whether the last write went through. A lease is of no use to others otherwise.
  bool takes_writes() const { return takes_writes_; }
  void AddTo(v1::SharedCacheStats& stats) const;

 private:
  using Task = std::function<absl::Status(Backend&, Deadline&)>;
  struct Errand;
  struct Crew;

  absl::Status Guard(Purpose purpose, Task task);
  absl::Status Attempt(Purpose purpose, Task task);
  void Judge(Purpose purpose, const absl::Status& status);
  void ProbeWhileDown();

  const std::string name_;
  const bool has_leases_;
  const std::chrono::milliseconds timeout_;
  const std::shared_ptr<Crew> crew_;
  std::atomic<bool> available_ = true;
  std::atomic<bool> takes_writes_ = true;

  mutable Mutex mutex_;
  CondVar changed_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  int failures_in_a_row_ ABSL_GUARDED_BY(mutex_) = 0;
  Deadline::Clock::time_point recovered_ ABSL_GUARDED_BY(mutex_);
  uint64_t errors_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string last_error_ ABSL_GUARDED_BY(mutex_);
  std::thread prober_;
};

}  // namespace cubind
