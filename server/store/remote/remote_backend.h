#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "common/base/digest.h"
#include "server/store/remote/location.h"
#include "server/store/remote/transfer_deadline.h"

namespace cubind {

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

// One kind of server. It moves bytes, and neither checks nor retries them. Thread-safe. A call may
// block past its deadline, in the resolver or on a dead mount, so CircuitBreaker makes the calls.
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
