#pragma once

#include <sys/types.h>

#include <memory>
#include <span>

#include "client/transport/patience.h"
#include "client/transport/tls_session.h"
#include "common/base/net/address.h"
#include "common/base/unique_fd.h"

namespace cubind {

// A connected socket. It raises no SIGPIPE, and no other program inherits it.
class ByteStream {
 public:
  static absl::StatusOr<ByteStream> Connect(const Address& address, Patience& patience);

  ByteStream(ByteStream&&) = default;
  ByteStream& operator=(ByteStream&&) = default;
  // The peer sees the end at once, even if a forked child still holds the descriptor.
  ~ByteStream();

  // Makes the handshake. All that follows is encrypted.
  absl::Status StartTls(const Credentials& credentials, const std::string& host,
                        Patience& patience);

  absl::Status Send(absl::string_view bytes, Patience& patience);
  // Waits for at least one byte. The end of the stream is an error.
  absl::StatusOr<size_t> Receive(std::span<char> buffer, Patience& patience);

  // Whether the kernel says that the peer is a process of this user, on this machine.
  bool peer_is_own_user() const { return peer_is_own_user_; }
  // Whether nobody on a network can read what is sent.
  bool IsPrivate() const;
  bool uses_tls() const { return tls_ != nullptr; }

 private:
  explicit ByteStream(UniqueFd socket, bool peer_is_own_user);
  absl::Status SendRaw(absl::string_view bytes, Patience& patience);
  absl::StatusOr<size_t> ReceiveRaw(std::span<char> buffer, Patience& patience);
  // Sends what TLS has ready, and gives it what comes back.
  absl::Status PumpTls(std::span<char> buffer, Patience& patience);
  absl::StatusOr<size_t> ReceiveTls(std::span<char> buffer, Patience& patience);
  absl::Status ExplainLoss(const absl::Status& status, const Patience& patience) const;

  UniqueFd socket_;
  pid_t owner_;
  bool peer_is_own_user_;
  std::unique_ptr<TlsSession> tls_;
  bool heard_through_tls_ = false;
};

}  // namespace cubind
