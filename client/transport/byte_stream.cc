#include "client/transport/byte_stream.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "common/base/net/loopback.h"

namespace cubind {
namespace {

absl::StatusOr<UniqueFd> ConnectSocket(const sockaddr* address, socklen_t size,
                                       Patience& patience) {
  UniqueFd fd(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) return Unavailable(ErrnoText());
  // A Unix socket whose backlog is full says EAGAIN, and cannot be polled for room.
  constexpr int kMostTries = 400;
  for (int tries = 1; connect(fd.get(), address, size) != 0; ++tries) {
    if (errno == EINPROGRESS) {
      CUBIND_RETURN_IF_ERROR(patience.Await(fd.get(), POLLOUT));
      int failure = 0;
      socklen_t failure_size = sizeof failure;
      getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &failure, &failure_size);
      if (failure == 0) break;
      errno = failure;
    }
    if (errno == EACCES && address->sa_family == AF_UNIX) {
      return Unauthorized("this user may not connect to the daemon's socket; ask its owner for ",
                          "access, or unset CUBIND_ADDRESS to use a daemon of your own");
    }
    if (errno != EAGAIN || tries == kMostTries) return Unavailable(ErrnoText());
    CUBIND_RETURN_IF_ERROR(patience.Pause(std::chrono::milliseconds(5)));
  }
  return fd;
}

absl::StatusOr<UniqueFd> ConnectTcp(const Address& address, Patience& patience) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int failure =
      getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found);
  if (failure != 0) return Unavailable(gai_strerror(failure));
  const absl::Cleanup free_list = [found] { freeaddrinfo(found); };

  absl::StatusOr<UniqueFd> fd = Unavailable("the name has no address");
  for (const addrinfo* next = found; next != nullptr && absl::IsUnavailable(fd.status());
       next = next->ai_next) {
    fd = ConnectSocket(next->ai_addr, next->ai_addrlen, patience);
  }
  const int on = 1;
  if (fd.ok()) setsockopt(fd->get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

}  // namespace

absl::StatusOr<ByteStream> ByteStream::Connect(const Address& address, Patience& patience) {
  if (!address.is_unix()) {
    CUBIND_ASSIGN_OR_RETURN(UniqueFd fd, ConnectTcp(address, patience));
    return ByteStream(std::move(fd), false);
  }
  const UnixSocketName name(address.path);
  CUBIND_ASSIGN_OR_RETURN(UniqueFd fd, ConnectSocket(name.get(), UnixSocketName::kSize, patience));
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool own_user =
      getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
  return ByteStream(std::move(fd), own_user);
}

ByteStream::ByteStream(UniqueFd socket, bool peer_is_own_user)
    : socket_(std::move(socket)), owner_(getpid()), peer_is_own_user_(peer_is_own_user) {}

ByteStream::~ByteStream() {
  if (socket_ && owner_ == getpid()) shutdown(socket_.get(), SHUT_RDWR);
}

bool ByteStream::IsPrivate() const {
  sockaddr_storage storage{};
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  return uses_tls() || (getpeername(socket_.get(), peer, &size) == 0 &&
                        (peer->sa_family == AF_UNIX || IsLoopback(peer)));
}

absl::Status ByteStream::StartTls(const Credentials& credentials, const std::string& host,
                                  Patience& patience) {
  CUBIND_ASSIGN_OR_RETURN(tls_, TlsSession::Start(credentials, host));
  std::array<char, 4096> buffer{};
  while (true) {
    CUBIND_ASSIGN_OR_RETURN(const bool complete, tls_->Handshake());
    if (complete) return absl::OkStatus();
    CUBIND_RETURN_IF_ERROR(PumpTls(buffer, patience));
  }
}

absl::Status ByteStream::Send(absl::string_view bytes, Patience& patience) {
  if (!uses_tls()) return SendRaw(bytes, patience);
  CUBIND_RETURN_IF_ERROR(tls_->Encrypt(bytes));
  return ExplainLoss(SendRaw(tls_->TakeToSend(), patience), patience);
}

absl::StatusOr<size_t> ByteStream::Receive(std::span<char> buffer, Patience& patience) {
  if (!uses_tls()) return ReceiveRaw(buffer, patience);
  const absl::StatusOr<size_t> count = ReceiveTls(buffer, patience);
  if (!count.ok()) return ExplainLoss(count.status(), patience);
  heard_through_tls_ = true;
  return *count;
}

absl::Status ByteStream::PumpTls(std::span<char> buffer, Patience& patience) {
  CUBIND_RETURN_IF_ERROR(SendRaw(tls_->TakeToSend(), patience));
  CUBIND_ASSIGN_OR_RETURN(const size_t count, ReceiveRaw(buffer, patience));
  tls_->AddReceived({buffer.data(), count});
  return absl::OkStatus();
}

absl::StatusOr<size_t> ByteStream::ReceiveTls(std::span<char> buffer, Patience& patience) {
  while (true) {
    CUBIND_ASSIGN_OR_RETURN(const size_t count, tls_->Decrypt(buffer));
    if (count > 0) return count;
    CUBIND_RETURN_IF_ERROR(PumpTls(buffer, patience));
  }
}

// In TLS 1.3 the client's handshake is complete before the daemon has judged its certificate, and
// gRPC refuses one by hanging up.
absl::Status ByteStream::ExplainLoss(const absl::Status& status, const Patience& patience) const {
  if (heard_through_tls_ || !absl::IsUnavailable(status) || patience.met_silence()) return status;
  return Unauthorized("the daemon hung up after the TLS handshake, as it does when the client's ",
                      "certificate is missing, expired or not trusted; check --client-cert or ",
                      "CUBIND_CLIENT_CERT");
}

absl::Status ByteStream::SendRaw(absl::string_view bytes, Patience& patience) {
  while (!bytes.empty()) {
    const ssize_t count = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      CUBIND_RETURN_IF_ERROR(patience.Await(socket_.get(), POLLOUT));
    } else if (errno != EINTR) {
      return Unavailable("the connection was lost: ", ErrnoText());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> ByteStream::ReceiveRaw(std::span<char> buffer, Patience& patience) {
  while (true) {
    CUBIND_RETURN_IF_ERROR(patience.Await(socket_.get(), POLLIN));
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count > 0) return count;
    if (count == 0) return Unavailable("it closed the connection");
    if (errno != EAGAIN && errno != EINTR) {
      return Unavailable("the connection was lost: ", ErrnoText());
    }
  }
}

}  // namespace cubind
