#include "server/rpc/listeners.h"

#include <grpcpp/security/tls_credentials_options.h>
#include <netdb.h>
#include <openssl/pem.h>
#include <openssl/x509.h>
#include <spdlog/spdlog.h>

#include <charconv>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "common/base/files.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/base/tokens.h"
#include "server/worker/kernel_support.h"

namespace cubind {
namespace {

absl::StatusOr<bool> StaysOnMachine(const Address& address) {
  if (address.is_unix()) return true;
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(address.host.c_str(), nullptr, nullptr, &found); code != 0) {
    return InvalidRequest("cannot listen on ", Quoted(address.ToString()), ": ",
                          gai_strerror(code));
  }
  const absl::Cleanup free_found = [&] { freeaddrinfo(found); };
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    if (!IsLoopback(one->ai_addr)) return false;
  }
  return true;
}

absl::Status CheckOutwardAddress(const DaemonOptions& options, const Address& address,
                                 const std::vector<std::string>& missing_layers) {
  const std::string beyond = absl::StrCat(Quoted(address.ToString()), " is beyond loopback, ");
  if (options.tokens.empty() && options.tls_client_ca.empty() && !options.allow_unauthenticated) {
    return InvalidRequest(beyond, "where anyone could connect; add --tokens or --tls-client-ca, ",
                          "or --allow-unauthenticated if the network is trusted");
  }
  if (!options.tokens.empty() && options.tls_cert.empty() && !options.allow_clear_tokens) {
    return InvalidRequest(beyond, "where tokens would travel in clear; add --tls-cert and ",
                          "--tls-key, or --allow-clear-tokens if something else encrypts them");
  }
  if (!missing_layers.empty() && !options.allow_unsandboxed) {
    return InvalidRequest(beyond, "and ", missing_layers.front(),
                          "; add --allow-unsandboxed if every caller is trusted");
  }
  return absl::OkStatus();
}

// Refuses to listen beyond the machine without authentication, with tokens in clear, or with part
// of the sandbox missing, unless a flag allows it. Logs what the sandbox lacks.
absl::Status CheckExposure(const DaemonOptions& options, const std::vector<Address>& addresses) {
  if (!options.tokens.empty()) {
    const absl::Status problem = TokenList::Read(options.tokens).problem;
    if (!problem.ok()) return InvalidRequest("--tokens: ", problem.message());
  }
  const std::vector<std::string> missing_layers = KernelSupport::Find().MissingLayers();
  for (const Address& address : addresses) {
    CUBIND_ASSIGN_OR_RETURN(const bool stays, StaysOnMachine(address));
    if (!stays) CUBIND_RETURN_IF_ERROR(CheckOutwardAddress(options, address, missing_layers));
  }
  for (const std::string& layer : missing_layers) spdlog::warn("{}", layer);
  if (missing_layers.empty()) spdlog::info("workers are confined by seccomp and Landlock");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Address>> AddressesOf(const DaemonOptions& options) {
  std::vector<std::string> texts = options.listen;
  if (const std::string given = GetEnv("CUBIND_ADDRESS"); texts.empty() && !given.empty()) {
    if (given.find(',') != std::string::npos && !given.starts_with("unix:")) {
      return InvalidRequest(
          "CUBIND_ADDRESS lists several daemons; say where this one is with --listen");
    }
    texts.push_back(given);
  }
  std::vector<Address> addresses;
  for (const std::string& text : texts) {
    CUBIND_ASSIGN_OR_RETURN(addresses.emplace_back(), Address::Parse(text));
  }
  if (addresses.empty()) {
    CUBIND_ASSIGN_OR_RETURN(addresses.emplace_back(), PerUserAddress());
  }
  return addresses;
}

// A daemon that holds the path but does not answer is starting, or has just been told to stop.
absl::StatusOr<std::unique_ptr<UnixListener>> AwaitClaim(const std::string& path) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (std::chrono::steady_clock::now() < deadline) {
    CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<UnixListener> listener, UnixListener::Claim(path));
    if (listener != nullptr) return listener;
    if (SocketAnswers(path)) {
      return absl::AlreadyExistsError(absl::StrCat("another daemon listens on ", Quoted(path),
                                                   "; end it with 'cubin stop', or use --listen"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return Unavailable("another daemon holds ", Quoted(path), " but does not answer there; end it");
}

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

absl::StatusOr<Listeners> ClaimListeners(const DaemonOptions& options) {
  Listeners listeners;
  const std::string& mode = options.socket_mode;
  const auto [end, error] =
      std::from_chars(mode.data(), mode.data() + mode.size(), listeners.socket_mode, 8);
  if (error != std::errc() || end != mode.data() + mode.size() || listeners.socket_mode > 0777) {
    return InvalidRequest("--socket-mode: ", Quoted(mode), " is not a mode such as 660");
  }
  CUBIND_ASSIGN_OR_RETURN(listeners.addresses, AddressesOf(options));
  CUBIND_RETURN_IF_ERROR(CheckExposure(options, listeners.addresses));
  for (Address& address : listeners.addresses) {
    if (!address.is_unix()) continue;
    address.path = FromWorkingFolder(address.path);
    CUBIND_ASSIGN_OR_RETURN(listeners.sockets.emplace_back(), AwaitClaim(address.path));
  }
  return listeners;
}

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
