#include "server/rpc/exposure.h"

#include <netdb.h>
#include <spdlog/spdlog.h>

#include "absl/cleanup/cleanup.h"
#include "common/base/net/loopback.h"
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

}  // namespace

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

}  // namespace cubind
