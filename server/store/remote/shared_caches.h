#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/store/host_code.h"
#include "server/store/remote/private_records.h"
#include "server/store/remote/write_queue.h"
#include "server/store/tiered_store.h"

namespace cubind {

// DaemonFlags says what each means.
struct SharedOptions {
  std::vector<std::string> urls;
  std::string signing_key_file;
  // Zero means the default for the kind of server.
  std::chrono::milliseconds timeout{0};
  std::chrono::milliseconds lease = std::chrono::seconds(10);
  std::chrono::milliseconds longest_wait = std::chrono::seconds(300);
  std::chrono::milliseconds flush_timeout = std::chrono::seconds(30);
  uint64_t largest_record = uint64_t{128} << 20;
  uint64_t queue_bytes = uint64_t{256} << 20;
};

// The caches that this daemon shares with others, of which there may be none. Thread-safe.
class SharedCaches {
 public:
  explicit SharedCaches(SharedOptions options);
  ~SharedCaches();

  // Call it once, before any other thread uses this. It refuses a wrong flag, but not a server that
  // is down.
  absl::Status Open();

  // The tiers to read from: `local`, followed by these caches.
  std::vector<Tier> After(std::vector<Tier> local) const;

  // As Leases::AwaitTurn, in the first cache that has leases, takes writes, and may supply this
  // kind of code.
  absl::StatusOr<LeasePtr> AwaitTurn(const Digest& key,
                                     const std::function<absl::StatusOr<bool>()>& find_result,
                                     const std::function<absl::Status()>& tick,
                                     CodeKind kind = CodeKind::kDevice);

  // Writes in the background to each cache that takes writes, and then lets go of `lease`.
  void Publish(const SharedResult& result, const LeasePtr& lease);
  // As WriteQueue::AwaitRoom, for every cache.
  void AwaitRoom(std::chrono::milliseconds longest);

  // False if no cache could be given a private record, whatever its rights.
  bool MayHoldPrivate() const;
  // As PrivateRecords::Get, from the first cache that has the record.
  std::optional<std::string> GetPrivate(const Digest& key);
  // As PrivateRecords::Update, in the background, in each cache that takes writes. `change` holds
  // `bytes` of memory.
  void UpdatePrivate(const Digest& key, uint64_t bytes, const PrivateRecords::Change& change);

  // Empty unless a cache has withdrawn the shortcut.
  std::optional<v1::Withdrawal> FindWithdrawal(const Digest& shortcut);
  // Writes the record, at once, to each cache that takes writes and lacks it. It does not retry.
  void KeepWithdrawal(const Digest& shortcut, const std::string& record);

  // Waits for what was published before, for at most --shared-flush-timeout. The reply also carries
  // advice that no client has been given yet.
  v1::FlushReply Flush();

  void AddTo(v1::StatsReply& stats) const;

 private:
  struct Member;

  absl::Status Add(const std::string& url);

  const SharedOptions options_;
  Sealer sealer_{{}, 0};
  std::vector<std::unique_ptr<Member>> members_;
};

}  // namespace cubind
