#pragma once

#include <functional>
#include <optional>
#include <string>

#include "server/store/remote/shared_store.h"

namespace cubind {

// The records in one shared cache that hold source. They are encrypted under the signing key.
// Without a key, they are kept only in a folder that strangers cannot read. Thread-safe.
class PrivateRecords {
 public:
  // Given what the cache holds, if anything, it returns what to write there, if anything.
  using Change = std::function<std::optional<std::string>(const std::optional<std::string>& held)>;

  PrivateRecords(CircuitBreaker& breaker, SharedStore& store, const Sealer& sealer)
      : breaker_(breaker), store_(store), sealer_(sealer) {}

  std::optional<std::string> Get(const Digest& key);
  absl::Status Update(const Digest& key, const Change& change);
  // False for a server without a signing key. It asks nothing.
  bool may_be_safe() const { return sealer_.signs() || !store_.is_server(); }

 private:
  bool IsSafe();
  std::optional<std::string> ContentIn(const Digest& key, const std::string& record) const;

  CircuitBreaker& breaker_;
  SharedStore& store_;
  const Sealer& sealer_;
};

}  // namespace cubind
