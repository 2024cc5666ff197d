#pragma once

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>

#include "absl/functional/function_ref.h"
#include "common/base/checked_fd.h"
#include "common/base/net/address.h"
#include "common/base/net/tls.h"
#include "common/base/status.h"

namespace cubind {

// Limits how long a Connection waits. A call to a daemon and a transfer to a shared cache each have
// their own rule for that, and their own error.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~Deadline() = default;

  // Waits until one of `watched` is ready, and sets `revents` as poll does.
  virtual absl::Status AwaitAny(std::span<pollfd> watched) = 0;
  absl::Status Await(int fd, short events) {
    pollfd watched{.fd = fd, .events = events};
    return AwaitAny({&watched, 1});
  }
  // Called before each round trip that opens a connection. An error ends the attempt.
  virtual absl::Status StartStep() = 0;
  virtual absl::Status Pause(std::chrono::milliseconds pause) const {
    std::this_thread::sleep_for(pause);
    return absl::OkStatus();
  }
  // Called with the number of bytes that were just sent or received.
  virtual void AddProgress(uint64_t /*bytes*/) {}
};

// A connected Unix or TCP socket, with or without TLS. It raises no SIGPIPE, and no other program
// inherits it. Errors are the Deadline's, or else unavailable with the bare cause.
class Connection {
 public:
  // Uses whichever of the host's addresses connects first, giving each a short head start on the
  // next. A name that cannot be resolved is not_found.
  static absl::StatusOr<Connection> Open(const Address& address, Deadline& deadline);

  Connection(Connection&&) = default;
  Connection& operator=(Connection&&) = default;
  // The peer sees the end at once, even if a forked child still holds the descriptor.
  ~Connection();

  // Makes the handshake with a server whose certificate must have `name`. A certificate that is not
  // trusted is permission_denied, and a server that does not speak TLS is failed_precondition.
  absl::Status StartTls(std::shared_ptr<const TlsContext> context, const std::string& name,
                        Deadline& deadline);

  absl::Status Send(absl::string_view bytes, Deadline& deadline);
  // Waits for at least one byte. The end of the stream is an error.
  absl::StatusOr<size_t> Receive(std::span<char> buffer, Deadline& deadline);

  // Whether the kernel says that the peer is a process of this user, on this machine.
  bool peer_is_own_user() const { return peer_is_own_user_; }
  // Whether the bytes are encrypted or stay on this machine.
  bool IsPrivate() const;
  bool uses_tls() const { return tls_ != nullptr; }
  // Whether the server asked for the client's certificate in the TLS handshake.
  bool asked_for_certificate() const;
  // Whether the host program has closed the descriptor. Send and Receive then fail.
  bool closed_by_program() const { return !socket_; }

 private:
  Connection(CheckedFd socket, bool peer_is_own_user);
  absl::Status SendRaw(absl::string_view bytes, Deadline& deadline);
  absl::StatusOr<size_t> ReceiveRaw(std::span<char> buffer, Deadline& deadline);
  // Repeats a call of OpenSSL until it returns 1, carrying bytes between its buffers and the
  // socket.
  absl::Status RunTls(absl::FunctionRef<int(const LibSsl&, SSL*)> call, Deadline& deadline);

  CheckedFd socket_;
  pid_t owner_;
  bool peer_is_own_user_;
  std::shared_ptr<const TlsContext> tls_;
  TlsContext::Session session_{nullptr, nullptr};
};

}  // namespace cubind
