// The client's side of TLS. libssl is loaded on first use, so that a client of a Unix socket does
// not pay for it.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>
#include <string>

#include "common/base/shared_library.h"

// clang-format off
#define CUBIND_LIBSSL_FUNCTIONS(X) \
  X(BIO_new) X(BIO_s_mem) X(BIO_read) X(BIO_write) X(BIO_ctrl_pending) X(ERR_clear_error) \
  X(ERR_peek_error) X(ERR_reason_error_string) X(TLS_client_method) X(SSL_CTX_new) \
  X(SSL_CTX_free) X(SSL_CTX_ctrl) X(SSL_CTX_set_verify) X(SSL_CTX_load_verify_locations) \
  X(SSL_CTX_set_default_verify_paths) X(SSL_CTX_set_default_passwd_cb) \
  X(SSL_CTX_use_certificate_chain_file) X(SSL_CTX_use_PrivateKey_file) \
  X(SSL_CTX_check_private_key) X(SSL_new) X(SSL_free) X(SSL_ctrl) X(SSL_set_bio) \
  X(SSL_get_rbio) X(SSL_get_wbio) \
  X(SSL_set_alpn_protos) X(SSL_get0_alpn_selected) X(SSL_get0_param) X(SSL_set1_host) \
  X(SSL_connect) X(SSL_read_ex) X(SSL_write_ex) X(SSL_get_error) X(SSL_get_verify_result) \
  X(X509_VERIFY_PARAM_set1_ip_asc) X(X509_verify_cert_error_string) X(SSL_get_sigalgs)
// clang-format on

namespace cubind {

// The system's file of certificate authorities, or null if there is none or the environment names
// others. The OpenSSL in a wheel or a tarball knows only where the system that built it keeps them.
const char* SystemAuthoritiesFile();

// The functions of libssl and libcrypto that cubind uses.
struct LibSsl {
  static absl::StatusOr<LibSsl> Load() {
    // A wheel or tarball bundles a copy, which its daemon already has loaded. Any other process
    // prefers the system's, which knows where the system's certificate authorities are.
    const std::string bundled = absl::StrCat("libssl-cubind.so.", OPENSSL_SHLIB_VERSION);
    absl::StatusOr<SharedLibrary> library;
    if (dlopen(bundled.c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr) {
      library = SharedLibrary::Open(absl::StrCat("libssl.so.", OPENSSL_SHLIB_VERSION));
    }
    if (!library.ok()) library = SharedLibrary::Open(bundled);
    if (!library.ok()) {
      return Unavailable("TLS needs OpenSSL's libssl.so.", OPENSSL_SHLIB_VERSION, "; install it");
    }
    LibSsl api;
#define CUBIND_FIND(name) \
  if (!library->Find(#name, api.name)) return Unavailable("libssl lacks " #name "; upgrade it");
    CUBIND_LIBSSL_FUNCTIONS(CUBIND_FIND)
#undef CUBIND_FIND
    return api;
  }

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define CUBIND_DECLARE(name) decltype(&::name) name = nullptr;
  CUBIND_LIBSSL_FUNCTIONS(CUBIND_DECLARE)
#undef CUBIND_DECLARE
};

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
