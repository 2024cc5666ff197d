#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "common/base/digest.h"
#include "server/store/remote/deadline.h"
#include "server/store/remote/location.h"

namespace cubind {

struct Blob {
  // Empty if nothing is stored.
  std::optional<std::string> bytes;
  // What the server calls this state of it, if it has a name for that.
  std::string version;
};

// A claim on a Key, by which one daemon tells the others that it is compiling.
struct Claim {
  Digest key;
  // Unique in the fleet.
  std::string token;
  // It ends by itself unless it is renewed within this time.
  std::chrono::milliseconds lifetime;
};

// One kind of server. It moves bytes, and neither checks nor retries them. Thread-safe. A call may
// block past its deadline, in the resolver or on a dead mount, so Link makes the calls.
class Backend {
 public:
  virtual ~Backend() = default;

  // More than `limit` bytes is limit_exceeded.
  virtual absl::StatusOr<Blob> Get(const Digest& key, uint64_t limit, Deadline& deadline) = 0;
  // With `replaces`, a server that can tell writes only if that is still what it holds. False if
  // it is not.
  virtual absl::StatusOr<bool> Put(const Digest& key, const std::string& bytes,
                                   const Blob* replaces, Deadline& deadline) = 0;

  // The rest is called only if this is true.
  virtual bool has_leases() const { return false; }
  // Takes the lease if it is free, or renews it if it is the claim's. Returns its holder's token.
  virtual absl::StatusOr<std::string> Lease(const Claim& claim, Deadline& /*deadline*/) {
    return claim.token;
  }
  // The token of whoever holds the claim's Key, or empty.
  virtual absl::StatusOr<std::string> Holder(const Claim& /*claim*/, Deadline& /*deadline*/) {
    return "";
  }
  // Leaves another's lease alone.
  virtual absl::Status Release(const Claim& /*claim*/, Deadline& /*deadline*/) {
    return absl::OkStatus();
  }
};

// Each checks what it can without the server, such as credential files, and connects to nothing.
absl::StatusOr<std::unique_ptr<Backend>> OpenRedis(const Location& location);
absl::StatusOr<std::unique_ptr<Backend>> OpenHttp(const Location& location);
absl::StatusOr<std::unique_ptr<Backend>> OpenFolder(const Location& location);

}  // namespace cubind
