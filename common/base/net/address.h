// Where daemons listen.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <string>

#include "common/base/status.h"
#include "common/base/unique_fd.h"

namespace cubind {

struct Address {
  // Set for a Unix socket; otherwise host and port are.
  std::string path;
  std::string host;
  int port = 0;

  // Takes `unix:PATH`, `unix:///PATH`, `HOST:PORT` and `[IPV6]:PORT`.
  static absl::StatusOr<Address> Parse(absl::string_view text);

  bool is_unix() const { return !path.empty(); }
  std::string ToString() const;
  friend bool operator==(const Address&, const Address&) = default;
};

// The user's private folder inside CUBIND_STATE_DIR, which this creates, or else empty. It takes
// the place of the home and temporary folders, which a pod may be unable to write.
std::string StateFolder();

// A folder on this machine that only the user can enter, which this creates.
absl::StatusOr<std::string> PerUserFolder();

// The socket of the user's own daemon, in that folder.
// Each cubind version, container, Slurm job and cache folder has its own.
absl::StatusOr<Address> PerUserAddress();

// CUBIND_CACHE_DIR, or `cubind` in the user's cache folder.
std::string DefaultCacheFolder();

// A sockaddr_un for a path of any length. The kernel's field holds 107 bytes, so a longer path is
// reached through a descriptor of its folder.
class UnixSocketName {
 public:
  explicit UnixSocketName(const std::string& path);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  static constexpr unsigned kSize = sizeof(sockaddr_un);

 private:
  UniqueFd folder_;
  sockaddr_un address_{};
};

// Whether an IPv4 or IPv6 address never leaves this machine.
inline bool IsLoopback(const sockaddr* address) {
  if (address->sa_family != AF_INET) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  }
  const in_addr_t number = ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
  return number >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

}  // namespace cubind
