#include "client/transport/tls_session.h"

#include "client/transport/libssl.h"
#include "common/base/net/authorities.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace cubind {
namespace {

constexpr absl::string_view kHttp2Protocol = "\x02h2";

absl::Status BadTlsFile(const std::string& path, absl::string_view wanted) {
  CUBIND_RETURN_IF_ERROR(ReadFile(path, uint64_t{16} << 20).status());
  return InvalidRequest(Quoted(path), " does not hold ", wanted);
}

}  // namespace

struct TlsSession::State : LibSsl {
  SSL_CTX* context = nullptr;
  // It owns the two buffers.
  SSL* connection = nullptr;
  BIO* received = nullptr;
  BIO* to_send = nullptr;
};

TlsSession::TlsSession() : state_(std::make_unique<State>()) {}

TlsSession::~TlsSession() {
  if (state_->context == nullptr) return;
  state_->SSL_free(state_->connection);
  state_->SSL_CTX_free(state_->context);
  // The queue is the thread's, and the host program may use OpenSSL too.
  state_->ERR_clear_error();
}

absl::StatusOr<std::unique_ptr<TlsSession>> TlsSession::Start(const Credentials& credentials,
                                                              const std::string& host) {
  std::unique_ptr<TlsSession> session(new TlsSession);
  State& ssl = *session->state_;
  CUBIND_ASSIGN_OR_RETURN(static_cast<LibSsl&>(ssl), LibSsl::Load());
  ssl.context = ssl.SSL_CTX_new(ssl.TLS_client_method());
  if (ssl.context == nullptr) return Unavailable("OpenSSL cannot start; check its configuration");
  ssl.SSL_CTX_ctrl(ssl.context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
  CUBIND_RETURN_IF_ERROR(session->Trust(credentials));
  ssl.connection = ssl.SSL_new(ssl.context);
  if (ssl.connection == nullptr) return Unavailable("OpenSSL cannot start a connection");
  ssl.received = ssl.BIO_new(ssl.BIO_s_mem());
  ssl.to_send = ssl.BIO_new(ssl.BIO_s_mem());
  ssl.SSL_set_bio(ssl.connection, ssl.received, ssl.to_send);
  ssl.SSL_set_alpn_protos(ssl.connection, reinterpret_cast<const uint8_t*>(kHttp2Protocol.data()),
                          kHttp2Protocol.size());
  CUBIND_RETURN_IF_ERROR(
      session->Expect(credentials.server_name.empty() ? host : credentials.server_name));
  return session;
}

absl::Status TlsSession::Trust(const Credentials& credentials) {
  State& ssl = *state_;
  ssl.SSL_CTX_set_verify(ssl.context, SSL_VERIFY_PEER, nullptr);
  const std::string& authority = credentials.server_ca;
  if (authority.empty() || authority == "system") {
    ssl.SSL_CTX_set_default_verify_paths(ssl.context);
    if (const char* file = SystemAuthoritiesFile()) {
      ssl.SSL_CTX_load_verify_locations(ssl.context, file, nullptr);
    }
  } else if (ssl.SSL_CTX_load_verify_locations(ssl.context, authority.c_str(), nullptr) != 1) {
    return BadTlsFile(authority, "a certificate in PEM form");
  }
  const std::string& certificate = credentials.client_cert;
  if (certificate.empty()) return absl::OkStatus();
  if (ssl.SSL_CTX_use_certificate_chain_file(ssl.context, certificate.c_str()) != 1) {
    return BadTlsFile(certificate, "a certificate in PEM form");
  }
  // With no callback, OpenSSL would ask the terminal for a pass phrase.
  ssl.SSL_CTX_set_default_passwd_cb(ssl.context, [](char*, int, int, void*) { return -1; });
  const std::string& key = credentials.client_key.empty() ? certificate : credentials.client_key;
  if (ssl.SSL_CTX_use_PrivateKey_file(ssl.context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      ssl.SSL_CTX_check_private_key(ssl.context) != 1) {
    return BadTlsFile(key, "the client certificate's key, in PEM form without a pass phrase");
  }
  return absl::OkStatus();
}

absl::Status TlsSession::Expect(const std::string& name) {
  State& ssl = *state_;
  if (ssl.X509_VERIFY_PARAM_set1_ip_asc(ssl.SSL_get0_param(ssl.connection), name.c_str()) == 1) {
    return absl::OkStatus();
  }
  ssl.SSL_ctrl(ssl.connection, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
               const_cast<char*>(name.c_str()));
  if (ssl.SSL_set1_host(ssl.connection, name.c_str()) == 1) return absl::OkStatus();
  return InvalidRequest(Quoted(name), " is not a name that a certificate can have");
}

absl::StatusOr<bool> TlsSession::Handshake() {
  State& ssl = *state_;
  ssl.ERR_clear_error();
  if (const int result = ssl.SSL_connect(ssl.connection); result != 1) {
    CUBIND_RETURN_IF_ERROR(Explain(result));
    return false;
  }
  const uint8_t* protocol = nullptr;
  unsigned size = 0;
  ssl.SSL_get0_alpn_selected(ssl.connection, &protocol, &size);
  if (size == 0) return Unavailable("it speaks TLS, but not HTTP/2");
  return true;
}

absl::Status TlsSession::Encrypt(absl::string_view plain) {
  state_->ERR_clear_error();
  size_t count = 0;
  if (plain.empty() ||
      state_->SSL_write_ex(state_->connection, plain.data(), plain.size(), &count) == 1) {
    return absl::OkStatus();
  }
  CUBIND_RETURN_IF_ERROR(Explain(0));
  return Unavailable("it began a second TLS handshake, which HTTP/2 forbids");
}

absl::StatusOr<size_t> TlsSession::Decrypt(std::span<char> plain) {
  state_->ERR_clear_error();
  size_t count = 0;
  if (state_->SSL_read_ex(state_->connection, plain.data(), plain.size(), &count) != 1) {
    CUBIND_RETURN_IF_ERROR(Explain(0));
  }
  return count;
}

void TlsSession::AddReceived(absl::string_view bytes) {
  state_->BIO_write(state_->received, bytes.data(), static_cast<int>(bytes.size()));
}

std::string TlsSession::TakeToSend() {
  std::string bytes(state_->BIO_ctrl_pending(state_->to_send), '\0');
  state_->BIO_read(state_->to_send, bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

absl::Status TlsSession::Explain(int result) {
  State& ssl = *state_;
  const int kind = ssl.SSL_get_error(ssl.connection, result);
  if (kind == SSL_ERROR_WANT_READ) return absl::OkStatus();
  if (kind == SSL_ERROR_ZERO_RETURN) return Unavailable("it closed the connection");
  if (const auto verdict = ssl.SSL_get_verify_result(ssl.connection); verdict != X509_V_OK) {
    return Unauthorized(
        "the daemon's certificate is not trusted: ", ssl.X509_verify_cert_error_string(verdict),
        "; check the address, --server-ca and --server-name");
  }
  const auto error = ssl.ERR_peek_error();
  if (ERR_GET_REASON(error) == SSL_R_WRONG_VERSION_NUMBER) {
    return Unavailable("it does not speak TLS");
  }
  const char* reason = ssl.ERR_reason_error_string(error);
  return Unavailable("TLS failed: ", reason == nullptr ? "no reason given" : reason);
}

}  // namespace cubind
