#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "client/transport/patience.h"
#include "common/base/net/address.h"
#include "common/base/mutex.h"

namespace cubind {

// Addresses that commas separate. One Unix socket may have commas in its path.
absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view text);

// One try at one address.
struct Attempt {
  const Address& where;
  // For the call's metadata. May be empty.
  std::string route;
  // Set this if HTTP/2 was spoken there. It may be a proxy, with other daemons behind it.
  bool heard = false;
};

// In which order to try several daemons, and when to try again. Thread-safe.
class Rota {
 public:
  // Unix sockets come first, as listed. The others are ranked by `route`, alike in every client, or
  // else are as listed. Those that failed a moment ago come last.
  std::vector<Address> Order(std::vector<Address> addresses, absl::string_view route) const;

  // Calls `attempt` until it gives something other than unavailable or overloaded, or there is
  // nothing left to try.
  absl::Status TryEach(const std::vector<Address>& addresses, std::string route, Patience& patience,
                       const std::function<absl::Status(Attempt&)>& attempt);

 private:
  void NoteFailure(const Address& address, bool silent);

  mutable Mutex mutex_;
  std::map<std::string, std::chrono::steady_clock::time_point> resting_until_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
