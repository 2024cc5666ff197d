#include "common/base/net/connect.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <vector>

#include "absl/cleanup/cleanup.h"

namespace cubind {
namespace {

// How long an address has to connect before the next is tried beside it. It is the least that
// RFC 8305 recommends, since Redis has only 250 ms for all of its addresses.
constexpr int kAttemptDelayMs = 100;

CheckedFd NewSocket(int family) {
  return CheckedFd(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// The errno with which a connect has ended, or 0.
int ConnectError(const CheckedFd& fd) {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

// Starts on one address after another, and returns the socket that connects first.
absl::StatusOr<CheckedFd> ConnectToAny(const addrinfo* next, Deadline& deadline) {
  std::vector<CheckedFd> attempts;
  absl::Status failure = Unavailable("the name has no address");
  while (next != nullptr || !attempts.empty()) {
    if (next != nullptr) {
      CUBIND_RETURN_IF_ERROR(deadline.StartStep());
      const addrinfo& address = *std::exchange(next, next->ai_next);
      CheckedFd fd = NewSocket(address.ai_family);
      if (!fd ||
          (connect(fd.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS)) {
        failure = Unavailable(ErrnoText());
        continue;
      }
      attempts.push_back(std::move(fd));
    }
    std::vector<pollfd> watched;
    watched.reserve(attempts.size());
    for (const CheckedFd& fd : attempts) watched.push_back({.fd = fd.get(), .events = POLLOUT});
    if (next != nullptr) {
      poll(watched.data(), watched.size(), kAttemptDelayMs);
    } else {
      CUBIND_RETURN_IF_ERROR(deadline.AwaitAny(watched));
    }
    for (size_t i = attempts.size(); i-- > 0;) {
      if (watched[i].revents == 0) continue;
      errno = ConnectError(attempts[i]);
      if (errno == 0) return std::move(attempts[i]);
      failure = Unavailable(ErrnoText());
      attempts.erase(attempts.begin() + static_cast<ptrdiff_t>(i));
    }
  }
  return failure;
}

void SetOption(const CheckedFd& fd, int level, int name, int value) {
  setsockopt(fd.get(), level, name, &value, sizeof value);
}

}  // namespace

absl::StatusOr<CheckedFd> ConnectUnix(const std::string& path, Deadline& deadline) {
  const UnixSocketName name(path);
  CheckedFd fd = NewSocket(AF_UNIX);
  if (!fd) return Unavailable(ErrnoText());
  // A socket whose backlog is full says EAGAIN, and cannot be polled for room.
  constexpr int kMostTries = 400;
  for (int tries = 1; connect(fd.get(), name.get(), UnixSocketName::kSize) != 0; ++tries) {
    if (errno == EACCES) {
      return Unauthorized("this user may not connect to the daemon's socket; ask its owner for ",
                          "access, or unset CUBIND_ADDRESS to use a daemon of your own");
    }
    if (errno != EAGAIN || tries == kMostTries) return Unavailable(ErrnoText());
    CUBIND_RETURN_IF_ERROR(deadline.Pause(std::chrono::milliseconds(5)));
  }
  return fd;
}

absl::StatusOr<CheckedFd> ConnectTcp(const Address& address, Deadline& deadline) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int failure =
      getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found);
  if (failure != 0) return absl::NotFoundError(gai_strerror(failure));
  const absl::Cleanup free_list = [found] { freeaddrinfo(found); };

  CUBIND_ASSIGN_OR_RETURN(CheckedFd fd, ConnectToAny(found, deadline));
  SetOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  // The probes keep a load balancer or a NAT gateway from forgetting a quiet connection, such as
  // that of a client that compiles an Artifact.
  constexpr int kProbeSeconds = 30;
  SetOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, kProbeSeconds);
  SetOption(fd, IPPROTO_TCP, TCP_KEEPINTVL, kProbeSeconds);
  return fd;
}

}  // namespace cubind
