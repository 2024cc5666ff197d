// The client's side of TLS. libssl is loaded on first use, so that a client of a Unix socket does
// not pay for it.
#pragma once

#include <memory>
#include <string>

#include "common/base/net/libssl.h"

namespace cubind {

// Which servers to trust, and which certificate to show them. Thread-safe once it is set up.
class TlsContext {
 public:
  using Session = std::unique_ptr<SSL, decltype(&SSL_free)>;

  // With `http2`, a server that does not agree to HTTP/2 is refused.
  static absl::StatusOr<std::shared_ptr<TlsContext>> Make(bool http2);
  ~TlsContext();
  TlsContext(const TlsContext&) = delete;
  TlsContext& operator=(const TlsContext&) = delete;

  // Each reads a PEM file, and fails with OpenSSL's bare reason. An empty `authorities` means the
  // system's.
  absl::Status Trust(const std::string& authorities);
  absl::Status UseCertificate(const std::string& certificate);
  absl::Status UseKey(const std::string& key);

  // The state of one connection to a server whose certificate must have `name`. It reads and writes
  // memory buffers, because OpenSSL's own socket writes could raise SIGPIPE.
  absl::StatusOr<Session> NewSession(const std::string& name) const;
  // The error for a call on `session` that returned `result`. OK if it only needs more bytes.
  absl::Status StatusOf(SSL* session, int result) const;
  // Call this after the handshake.
  absl::Status CheckProtocol(SSL* session) const;

  const LibSsl& ssl() const { return ssl_; }

 private:
  TlsContext(const LibSsl& ssl, bool http2)
      : ssl_(ssl), http2_(http2), context_(ssl.SSL_CTX_new(ssl.TLS_client_method())) {}

  const LibSsl ssl_;
  const bool http2_;
  SSL_CTX* const context_;
};

}  // namespace cubind
