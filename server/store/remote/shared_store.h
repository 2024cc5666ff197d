#pragma once

#include <array>
#include <atomic>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "common/records/records.h"
#include "server/store/remote/circuit_breaker.h"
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
  SharedStore(CircuitBreaker& breaker, const Sealer& sealer) : breaker_(breaker), sealer_(sealer) {}

  Record Get(const Digest& key) override;
  // Single records are not written: a result goes in whole, through Write.
  void Put(const Digest& /*key*/, const Record& /*record*/) override {}

  // The Manifest goes last, so whoever reads it finds the rest. limit_exceeded if it is too large.
  absl::Status Write(const SharedResult& result);

  // For a record that is no part of a result. The breaker counts a failure.
  void WriteRecord(const Digest& key, const std::string& record) {
    Send(key, record).IgnoreError();
  }

  void AddTo(v1::SharedCacheStats& stats) const;

 private:
  absl::StatusOr<Blob> Fetch(const Digest& key);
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
};

}  // namespace cubind
