// gRPC 1.51 names the peer of a connection that is handed to it `fd:N`. Current gRPC calls
// getpeername, whose answer for a Unix socket is empty or chosen by the client. With such a gRPC,
// the daemon overrides getpeername to put the descriptor in the name.
#include "server/rpc/peer_name.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <random>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace cubind {
namespace {

// The prefix is random, so that a client cannot forge a name by binding its socket to it.
const std::string& PeerNamePrefix() {
  static const std::string* const prefix = [] {
    std::random_device random;
    return new std::string(absl::StrCat("/", random(), "-", random(), "-", random(), "/"));
  }();
  return *prefix;
}

}  // namespace

std::optional<int> DescriptorOfPeer(absl::string_view name) {
  int fd = -1;
  const bool ours =
      absl::ConsumePrefix(&name, "fd:") ||
      (absl::ConsumePrefix(&name, "unix:") && absl::ConsumePrefix(&name, PeerNamePrefix()));
  return ours && absl::SimpleAtoi(name, &fd) ? std::optional(fd) : std::nullopt;
}

}  // namespace cubind

#if __has_include(<grpcpp/passive_listener.h>)
extern "C" [[gnu::visibility("default")]] int getpeername(int fd, sockaddr* address,
                                                          socklen_t* size) noexcept {
  const socklen_t room = *size;
  if (syscall(SYS_getpeername, fd, address, size) != 0) return -1;
  if (room < sizeof(sockaddr_un) || address->sa_family != AF_UNIX) return 0;
  sockaddr_un named{.sun_family = AF_UNIX};
  absl::StrCat(cubind::PeerNamePrefix(), fd).copy(named.sun_path, sizeof named.sun_path - 1);
  std::memcpy(address, &named, sizeof named);
  *size = sizeof named;
  return 0;
}
#endif
