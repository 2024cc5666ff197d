#include "server/rpc/peer.h"

#include <sys/socket.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace cubind {

absl::StatusOr<Peer> IdentifyPeer(const std::string& name, const DaemonOptions& options) {
  absl::string_view rest = name;
  if (absl::StartsWith(name, "ipv")) return Peer{.client = name.substr(0, name.rfind(':'))};
  int fd = -1;
  ucred user{};
  socklen_t size = sizeof user;
  if (!absl::ConsumePrefix(&rest, "fd:") || !absl::SimpleAtoi(rest, &fd) ||
      getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &user, &size) != 0) {
    return Unauthorized("cannot tell which user is calling");
  }
  Peer peer{.client = absl::StrCat("pid ", user.pid),
            .owner = user.uid == geteuid() || user.uid == 0};
  if (user.uid != geteuid() && !options.single_tenant) {
    peer.tenant.name = absl::StrCat("uid:", user.uid);
  }
  return peer;
}

}  // namespace cubind
