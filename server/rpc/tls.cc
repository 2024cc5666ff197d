#include "server/rpc/tls.h"

#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include "common/base/files.h"
#include "common/base/text.h"

namespace cubind {
namespace {

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

template <typename Object>
absl::StatusOr<Owned<Object>> ReadPem(absl::string_view flag, const std::string& path,
                                      absl::string_view what,
                                      Object* (*read)(BIO*, Object**, pem_password_cb*, void*),
                                      void (*destroy)(Object*)) {
  const absl::StatusOr<std::string> text = ReadFile(path, uint64_t{16} << 20);
  if (!text.ok()) return InvalidRequest(flag, ": ", text.status().message());
  const Owned<BIO> input(BIO_new_mem_buf(text->data(), static_cast<int>(text->size())),
                         BIO_free_all);
  // With no callback, OpenSSL would ask the terminal for a pass phrase.
  pem_password_cb* const no_pass_phrase = [](char*, int, int, void*) { return -1; };
  Owned<Object> object(read(input.get(), nullptr, no_pass_phrase, nullptr), destroy);
  if (object == nullptr) return InvalidRequest(flag, ": ", Quoted(path), " holds no ", what);
  return object;
}

absl::StatusOr<Owned<X509>> ReadCertificate(absl::string_view flag, const std::string& path) {
  return ReadPem(flag, path, "certificate in PEM form", PEM_read_bio_X509, X509_free);
}

// gRPC would start with any files at all, and then fail every handshake.
absl::Status CheckTlsFiles(const DaemonOptions& options) {
  if (options.tls_cert.empty() || options.tls_key.empty()) {
    return InvalidRequest("TLS needs both --tls-cert and --tls-key");
  }
  CUBIND_ASSIGN_OR_RETURN(const auto certificate, ReadCertificate("--tls-cert", options.tls_cert));
  CUBIND_ASSIGN_OR_RETURN(const auto key, ReadPem("--tls-key", options.tls_key,
                                                  "private key in PEM form without a pass phrase",
                                                  PEM_read_bio_PrivateKey, EVP_PKEY_free));
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return InvalidRequest("--tls-key is not the key of the first certificate in --tls-cert");
  }
  if (options.tls_client_ca.empty()) return absl::OkStatus();
  return ReadCertificate("--tls-client-ca", options.tls_client_ca).status();
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> TcpCredentials(
    const DaemonOptions& options) {
  if (options.tls_cert.empty() && options.tls_key.empty() && options.tls_client_ca.empty()) {
    return grpc::InsecureServerCredentials();
  }
  CUBIND_RETURN_IF_ERROR(CheckTlsFiles(options));
  grpc::experimental::TlsServerCredentialsOptions tls(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          options.tls_key, options.tls_cert, options.tls_client_ca, /*refresh_interval_sec=*/1));
  tls.watch_identity_key_cert_pairs();
  if (!options.tls_client_ca.empty()) {
    tls.watch_root_certs();
    tls.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(tls);
}

}  // namespace cubind
