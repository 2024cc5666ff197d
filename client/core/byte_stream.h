#pragma once

#include <sys/types.h>

#include <span>

#include "client/core/patience.h"
#include "common/address.h"
#include "common/unique_fd.h"

namespace cubind {

// A connected socket. It raises no SIGPIPE, and no other program inherits it.
class ByteStream {
 public:
  static absl::StatusOr<ByteStream> Connect(const Address& address, Patience& patience);

  ByteStream(ByteStream&&) = default;
  ByteStream& operator=(ByteStream&&) = default;
  // The peer sees the end at once, even if a forked child still holds the descriptor.
  ~ByteStream();

  absl::Status Send(absl::string_view bytes, Patience& patience);
  // Waits for at least one byte. The end of the stream is an error.
  absl::StatusOr<size_t> Receive(std::span<char> buffer, Patience& patience);

  // Whether the kernel says that the peer is a process of this user, on this machine.
  bool peer_is_own_user() const { return peer_is_own_user_; }

 private:
  explicit ByteStream(UniqueFd socket, bool peer_is_own_user);

  UniqueFd socket_;
  pid_t owner_;
  bool peer_is_own_user_;
};

}  // namespace cubind
