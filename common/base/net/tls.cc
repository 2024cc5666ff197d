#include "common/base/net/tls.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "common/base/text.h"

namespace cubind {
namespace {

// The outcome of a call of OpenSSL that reads a file and returns 1 for success.
absl::Status FileStatus(const LibSsl& ssl, int result) {
  if (result == 1) return absl::OkStatus();
  const char* reason = ssl.ERR_reason_error_string(ssl.ERR_peek_error());
  return InvalidRequest(reason != nullptr ? reason : ErrnoText());
}

}  // namespace

const char* SystemAuthoritiesFile() {
  if (std::getenv("SSL_CERT_FILE") != nullptr || std::getenv("SSL_CERT_DIR") != nullptr) {
    return nullptr;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return nullptr;
}

absl::StatusOr<std::shared_ptr<TlsContext>> TlsContext::Make(bool http2) {
  CUBIND_ASSIGN_OR_RETURN(const LibSsl ssl, LibSsl::Load());
  std::shared_ptr<TlsContext> tls(new TlsContext(ssl, http2));
  if (tls->context_ == nullptr) return Unavailable("OpenSSL cannot start; check its configuration");
  ssl.SSL_CTX_ctrl(tls->context_, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
  ssl.SSL_CTX_set_verify(tls->context_, SSL_VERIFY_PEER, nullptr);
  // With no callback, OpenSSL would ask the terminal for a key's pass phrase.
  ssl.SSL_CTX_set_default_passwd_cb(tls->context_, [](char*, int, int, void*) { return -1; });
  return tls;
}

// OpenSSL keeps one error queue for each thread. It is left empty, since the host program may use
// OpenSSL too.
TlsContext::~TlsContext() {
  ssl_.SSL_CTX_free(context_);
  ssl_.ERR_clear_error();
}

absl::Status TlsContext::Trust(const std::string& authorities) {
  if (!authorities.empty()) {
    return FileStatus(ssl_,
                      ssl_.SSL_CTX_load_verify_locations(context_, authorities.c_str(), nullptr));
  }
  ssl_.SSL_CTX_set_default_verify_paths(context_);
  if (const char* file = SystemAuthoritiesFile()) {
    ssl_.SSL_CTX_load_verify_locations(context_, file, nullptr);
  }
  return absl::OkStatus();
}

absl::Status TlsContext::UseCertificate(const std::string& certificate) {
  return FileStatus(ssl_, ssl_.SSL_CTX_use_certificate_chain_file(context_, certificate.c_str()));
}

absl::Status TlsContext::UseKey(const std::string& key) {
  const int result = ssl_.SSL_CTX_use_PrivateKey_file(context_, key.c_str(), SSL_FILETYPE_PEM);
  return FileStatus(ssl_, result == 1 ? ssl_.SSL_CTX_check_private_key(context_) : result);
}

absl::StatusOr<TlsContext::Session> TlsContext::NewSession(const std::string& name) const {
  constexpr std::array<uint8_t, 3> kHttp2Protocol = {2, 'h', '2'};
  Session session(ssl_.SSL_new(context_), ssl_.SSL_free);
  SSL* const connection = session.get();
  if (connection == nullptr) return Unavailable("OpenSSL cannot start a connection");
  ssl_.SSL_set_bio(connection, ssl_.BIO_new(ssl_.BIO_s_mem()), ssl_.BIO_new(ssl_.BIO_s_mem()));
  if (http2_) ssl_.SSL_set_alpn_protos(connection, kHttp2Protocol.data(), kHttp2Protocol.size());
  if (ssl_.X509_VERIFY_PARAM_set1_ip_asc(ssl_.SSL_get0_param(connection), name.c_str()) == 1) {
    return session;
  }
  ssl_.SSL_ctrl(connection, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                const_cast<char*>(name.c_str()));
  if (ssl_.SSL_set1_host(connection, name.c_str()) == 1) return session;
  return InvalidRequest(Quoted(name), " is not a name that a certificate can have");
}

absl::Status TlsContext::CheckProtocol(SSL* session) const {
  const uint8_t* protocol = nullptr;
  unsigned size = 0;
  ssl_.SSL_get0_alpn_selected(session, &protocol, &size);
  return http2_ && size == 0 ? Unavailable("it speaks TLS, but not HTTP/2") : absl::OkStatus();
}

absl::Status TlsContext::StatusOf(SSL* session, int result) const {
  const int kind = ssl_.SSL_get_error(session, result);
  if (kind == SSL_ERROR_WANT_READ) return absl::OkStatus();
  if (kind == SSL_ERROR_ZERO_RETURN) return Unavailable("it closed the connection");
  if (const auto verdict = ssl_.SSL_get_verify_result(session); verdict != X509_V_OK) {
    return Unauthorized(ssl_.X509_verify_cert_error_string(verdict));
  }
  const auto error = ssl_.ERR_peek_error();
  const char* reason = ssl_.ERR_reason_error_string(error);
  const std::string text = absl::StrCat("TLS failed: ", reason ? reason : "no reason given");
  return ERR_GET_REASON(error) == SSL_R_WRONG_VERSION_NUMBER ? absl::FailedPreconditionError(text)
                                                             : Unavailable(text);
}

}  // namespace cubind
