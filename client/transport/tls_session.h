#pragma once

#include <memory>
#include <span>
#include <string>

#include "client/include/cubind/credentials.h"
#include "common/base/status.h"

namespace cubind {

// The client's end of one TLS connection. It does no I/O: the caller carries bytes between it and
// the socket. libssl is loaded on first use, so that other clients do not pay for it.
class TlsSession {
 public:
  // Reads the files anew. The daemon's certificate must name `host`, or else `server_name`.
  static absl::StatusOr<std::unique_ptr<TlsSession>> Start(const Credentials& credentials,
                                                           const std::string& host);
  ~TlsSession();

  // Whether the handshake is complete. If not, it needs more from the daemon.
  absl::StatusOr<bool> Handshake();
  absl::Status Encrypt(absl::string_view plain);
  // 0 if it needs more from the daemon.
  absl::StatusOr<size_t> Decrypt(std::span<char> plain);

  void AddReceived(absl::string_view bytes);
  std::string TakeToSend();

 private:
  struct State;

  TlsSession();
  absl::Status Trust(const Credentials& credentials);
  absl::Status Expect(const std::string& name);
  // OK if all that `result` means is that more must be received.
  absl::Status Explain(int result);

  std::unique_ptr<State> state_;
};

}  // namespace cubind
