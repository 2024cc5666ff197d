#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/store/remote/shared_options.h"
#include "server/store/remote/write_queue.h"
#include "server/store/tiered_store.h"

namespace cubind {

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

  // As Leases::AwaitTurn, in the first cache that has leases and takes writes.
  absl::StatusOr<LeasePtr> AwaitTurn(const Digest& key,
                                     const std::function<absl::StatusOr<bool>()>& find_result,
                                     const std::function<absl::Status()>& tick);

  // Writes in the background to each cache that takes writes, and then lets go of `lease`.
  void Publish(const SharedResult& result, const LeasePtr& lease);

  // Waits for what was published before, for at most --shared-flush-timeout.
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
