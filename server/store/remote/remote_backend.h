#pragma once

#include <poll.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/digest.h"
#include "common/base/net/connection.h"
#include "server/store/remote/location.h"

namespace cubind {

// The deadline of one operation on a shared cache. Progress extends it, so a large record may take
// long, while a silent or very slow server times out. One thread extends it; any may read it.
class TransferDeadline final : public Deadline {
 public:
  explicit TransferDeadline(std::chrono::milliseconds timeout)
      : timeout_(timeout), when_(Clock::now() + timeout) {}

  // Each byte adds a microsecond: the slowest transfer that succeeds runs at 1 MB/s.
  void AddProgress(uint64_t bytes) override {
    when_ = std::min(when() + std::chrono::microseconds(bytes), Clock::now() + timeout_);
  }
  // Each round trip that opens a connection gets the whole timeout.
  absl::Status StartStep() override {
    when_ = Clock::now() + timeout_;
    return absl::OkStatus();
  }
  // For a step that has a limit of its own.
  void StartStepOf(std::chrono::milliseconds limit) { when_ = Clock::now() + limit + timeout_; }
  absl::Status AwaitAny(std::span<pollfd> watched) override {
    while (poll(watched.data(), watched.size(), MillisecondsLeft()) <= 0) {
      if (passed()) return Error();
    }
    return absl::OkStatus();
  }

  // Says that the operation will be tried once more if it times out.
  void ReserveRetry() { retry_reserved_ = true; }
  // Gives that second try the whole timeout.
  void StartRetry() {
    when_ = Clock::now() + timeout_;
    retry_reserved_ = false;
  }
  // Until when another thread should wait for the operation, a reserved retry included.
  Clock::time_point latest() const { return retry_reserved_ ? when() + timeout_ : when(); }

  Clock::time_point when() const { return when_; }
  bool passed() const { return Clock::now() >= when(); }
  int MillisecondsLeft() const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(when() - Clock::now());
    return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }
  absl::Status Error() const { return Timeout("no answer within ", timeout_.count(), " ms"); }

 private:
  const std::chrono::milliseconds timeout_;
  std::atomic<Clock::time_point> when_;
  std::atomic<bool> retry_reserved_ = false;
};

struct Blob {
  // Empty if nothing is stored.
  std::optional<std::string> bytes;
  // The server's tag for this content, such as an ETag. May be empty.
  std::string version;
};

// A claim on a Key, by which one daemon tells the others that it is compiling.
struct Claim {
  Digest key;
  // Unique in the fleet.
  std::string token;
  // The lease expires unless it is renewed within this time.
  std::chrono::milliseconds lifetime;
};

// The error for a server that asks its clients to slow down. `retry_after` is the pause that it
// named, or zero.
absl::Status Throttled(absl::string_view message, std::chrono::seconds retry_after);

inline bool IsThrottled(const absl::Status& status) { return absl::IsResourceExhausted(status); }

// The pause that the server named, but five minutes at most. Zero for any other status.
std::chrono::milliseconds RetryAfter(const absl::Status& status);

// Between one and one and a half times `pause`, so that daemons that were turned away together do
// not come back together.
std::chrono::milliseconds WithJitter(std::chrono::milliseconds pause);

// One kind of server. It moves bytes and does not check them. A server that asks its clients to
// slow down gives the error Throttled. Thread-safe. A call may block past its deadline, in the
// resolver or on a dead mount, so CircuitBreaker makes the calls.
class RemoteBackend {
 public:
  virtual ~RemoteBackend() = default;

  // More than `limit` bytes is limit_exceeded.
  virtual absl::StatusOr<Blob> Get(const Digest& key, uint64_t limit,
                                   TransferDeadline& deadline) = 0;
  // With `replaces`, a server that has conditional writes stores `bytes` only if it still holds
  // that blob. Returns false if it holds another.
  virtual absl::StatusOr<bool> Put(const Digest& key, const std::string& bytes,
                                   const Blob* replaces, TransferDeadline& deadline) = 0;

  // As Get, but it also looks where a daemon's own cache folder has its Withdrawals.
  virtual absl::StatusOr<Blob> GetWithdrawal(const Digest& key, uint64_t limit,
                                             TransferDeadline& deadline) {
    return Get(key, limit, deadline);
  }
  // As Put, but the record never expires, so that it outlives what it withdraws.
  virtual absl::StatusOr<bool> PutWithdrawal(const Digest& key, const std::string& bytes,
                                             TransferDeadline& deadline) {
    return Put(key, bytes, nullptr, deadline);
  }

  // How long a record lasts after it was written or renewed. Zero if the backend sets no limit.
  virtual std::chrono::milliseconds record_lifetime() const { return {}; }
  // Starts that time again, for those of the records that exist. False if the server refuses.
  virtual absl::StatusOr<bool> Renew(const std::vector<Digest>& /*keys*/,
                                     TransferDeadline& /*deadline*/) {
    return false;
  }

  // True only if it is shown that someone without credentials or rights cannot write this record.
  virtual absl::StatusOr<bool> KeepsStrangersOut(const Digest& /*key*/,
                                                 TransferDeadline& /*deadline*/) {
    return false;
  }

  // True only if it is shown that strangers can neither read nor write any record.
  virtual absl::StatusOr<bool> HidesFromStrangers() { return false; }

  // The methods below are called only if this is true.
  virtual bool has_leases() const { return false; }
  // Takes the lease if it is free, or renews it if it is the claim's. Returns its holder's token.
  virtual absl::StatusOr<std::string> Lease(const Claim& claim, TransferDeadline& /*deadline*/) {
    return claim.token;
  }
  // The token of whoever holds the claim's Key, or empty.
  virtual absl::StatusOr<std::string> Holder(const Claim& /*claim*/,
                                             TransferDeadline& /*deadline*/) {
    return "";
  }
  // Frees the lease if it is the claim's. Returns an empty token, whoever holds it.
  virtual absl::StatusOr<std::string> Release(const Claim& /*claim*/,
                                              TransferDeadline& /*deadline*/) {
    return "";
  }
};

// Each of these functions checks what it can without the server, such as credential files, and
// connects to nothing.
absl::StatusOr<std::unique_ptr<RemoteBackend>> OpenRedis(const Location& location);
absl::StatusOr<std::unique_ptr<RemoteBackend>> OpenHttp(const Location& location);
absl::StatusOr<std::unique_ptr<RemoteBackend>> OpenFolder(const Location& location);

}  // namespace cubind
