#pragma once

#include <array>
#include <atomic>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "common/records/records.h"
#include "server/store/remote/circuit_breaker.h"
#include "server/store/remote/renewals.h"
#include "server/store/remote/sealer.h"
#include "server/store/store.h"

namespace cubind {

// One successful compile, as the three records that hold it.
struct SharedResult {
  Digest key;
  Digest set_digest;
  std::shared_ptr<const v1::LookupSet> set;
  std::shared_ptr<const v1::Entry> entry;
  // Set for a result from the local cache, which the shared cache may have already.
  bool only_if_absent = false;
};

// The records in one shared cache, checked as they are read. Thread-safe.
class SharedStore : public Store {
 public:
  // `record_lifetime` is the backend's.
  SharedStore(CircuitBreaker& breaker, const Sealer& sealer, const Location& location,
              std::chrono::milliseconds record_lifetime);

  Record Get(const Digest& key) override { return Open(key, Fetch(key)); }
  // Single records are not written: a result goes in whole, through Write.
  void Put(const Digest& /*key*/, const Record& /*record*/) override {}
  void Touch(const Digest& key) override;
  bool VouchesFor(const Digest& key) override;

  // As VouchesFor, but for a record that may not exist yet, and without telling the user.
  bool IsSafeForHostCode(const Digest& key);
  // How to make the cache safe for host code. Empty except for the first call after a refusal.
  std::string TakeAdvice();
  void FlushRenewals();

  // The Manifest goes last, so whoever reads it finds the rest. limit_exceeded if it is too large.
  absl::Status Write(const SharedResult& result);

  // Writes what `change` makes of the record that is there, which is empty if none is. It writes
  // nothing if `change` returns nothing. `rounds` bounds the tries against other writers.
  absl::Status Update(const Digest& key, int rounds,
                      absl::FunctionRef<std::optional<std::string>(const std::string&)> change);

  Record GetWithdrawal(const Digest& shortcut);
  // The breaker counts a failure.
  void PutWithdrawal(const Digest& shortcut, const std::string& record);

  void AddTo(v1::SharedCacheStats& stats) const;
  bool is_server() const { return is_server_; }

 private:
  absl::StatusOr<Blob> Fetch(const Digest& key,
                             decltype(&RemoteBackend::Get) get = &RemoteBackend::Get);
  Record Open(const Digest& key, const absl::StatusOr<Blob>& blob);
  absl::StatusOr<bool> Send(const Digest& key, const std::string& record,
                            std::optional<Blob> replaces = std::nullopt);
  absl::Status WriteUnlessHeld(const Digest& key, const std::string& record,
                               absl::FunctionRef<bool(const std::string&)> is_same);
  absl::Status WriteEntry(const SharedResult& result);
  absl::Status WriteSet(const SharedResult& result);
  void ForgetSets();
  absl::Status AddToManifest(const SharedResult& result);
  v1::Manifest ManifestIn(const Digest& key, const absl::StatusOr<Blob>& blob) const;

  CircuitBreaker& breaker_;
  const Sealer& sealer_;
  const bool trusted_;
  // A server guards all its records alike, so one trial write serves a burst of hits.
  const bool is_server_;
  std::atomic<Deadline::Clock::time_point> safe_until_ = Deadline::Clock::time_point::min();
  // Only for a backend whose records expire.
  std::optional<Renewals> renewals_;
  std::atomic<bool> refused_host_code_ = false;
  std::atomic<uint64_t> read_ = 0;
  std::atomic<uint64_t> absent_ = 0;
  std::atomic<uint64_t> rejected_ = 0;
  std::atomic<uint64_t> written_ = 0;
  std::atomic<uint64_t> bytes_read_ = 0;
  std::atomic<uint64_t> bytes_written_ = 0;

  // Held while a Lookup set is checked and written, so that one thread does it for all.
  std::array<Mutex, 16> set_turns_;
  Mutex mutex_;
  // When each Lookup set was last seen in the cache.
  absl::flat_hash_map<Digest, Deadline::Clock::time_point> fresh_sets_ ABSL_GUARDED_BY(mutex_);
  std::string advice_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
