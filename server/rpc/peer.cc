#include "server/rpc/peer.h"

#include <grpc/grpc_security_constants.h>
#include <sys/socket.h>
#include <unistd.h>

#include "absl/strings/match.h"
#include "server/rpc/peer_name.h"

namespace cubind {
namespace {

template <typename... Parts>
absl::Status Unauthenticated(const Parts&... parts) {
  return absl::UnauthenticatedError(absl::StrCat(parts...));
}

// `name` is gRPC's for a connection that UnixListener handed to it.
absl::StatusOr<Peer> IdentifyOnUnixSocket(absl::string_view name) {
  const std::optional<int> fd = DescriptorOfPeer(name);
  ucred user{};
  socklen_t size = sizeof user;
  if (!fd || getsockopt(*fd, SOL_SOCKET, SO_PEERCRED, &user, &size) != 0) {
    return Unauthorized("cannot tell which user is calling");
  }
  Peer peer{.client = absl::StrCat("pid ", user.pid),
            .owner = user.uid == geteuid() || user.uid == 0};
  if (user.uid != geteuid()) peer.tenant.name = absl::StrCat("uid:", user.uid);
  return peer;
}

// The handshake has already checked the certificate.
absl::StatusOr<std::string> NameOnCertificate(const grpc::ServerContext& context) {
  const std::shared_ptr<const grpc::AuthContext> tls = context.auth_context();
  for (const char* property : {GRPC_PEER_SPIFFE_ID_PROPERTY_NAME, GRPC_X509_CN_PROPERTY_NAME,
                               GRPC_X509_SAN_PROPERTY_NAME}) {
    if (tls == nullptr) break;
    for (const grpc::string_ref& name : tls->FindPropertyValues(property)) {
      if (!name.empty()) return std::string(name.data(), name.size());
    }
  }
  return Unauthenticated("the client's certificate names nobody; give it a common name");
}

}  // namespace

absl::StatusOr<Peer> Authenticator::Identify(const grpc::ServerContext& context) {
  const std::string name = context.peer();
  CUBIND_ASSIGN_OR_RETURN(Peer peer, absl::StartsWith(name, "ipv")
                                         ? IdentifyOnTcp(context, name.substr(0, name.rfind(':')))
                                         : IdentifyOnUnixSocket(name));
  // A closed connection's descriptor may be reused for another user. gRPC cancels the old
  // connection's calls first, so a call that is still live was identified correctly.
  if (context.IsCancelled()) return Cancelled("the client left");
  if (options_.single_tenant) peer.tenant = {};
  return peer;
}

absl::StatusOr<Peer> Authenticator::IdentifyOnTcp(const grpc::ServerContext& context,
                                                  std::string host) {
  Peer peer{.client = std::move(host), .revocable = !options_.tokens.empty()};
  if (!peer.revocable && options_.tls_client_ca.empty()) return peer;
  CUBIND_ASSIGN_OR_RETURN(const std::string name,
                          peer.revocable ? NameOnToken(context) : NameOnCertificate(context));
  // The prefix keeps a name from passing for the owner or a Unix user.
  peer.tenant.name = "name:" + name;
  return peer;
}

absl::StatusOr<std::string> Authenticator::NameOnToken(const grpc::ServerContext& context) {
  constexpr absl::string_view kScheme = "Bearer ";
  const auto& headers = context.client_metadata();
  const auto header = headers.find("authorization");
  const absl::string_view value =
      header == headers.end() ? ""
                              : absl::string_view(header->second.data(), header->second.size());
  if (!absl::StartsWithIgnoreCase(value, kScheme)) {
    return Unauthenticated("this daemon needs a token; name a file that holds yours with ",
                           "--token-file or CUBIND_TOKEN_FILE");
  }
  std::optional<std::string> tenant = tokens_.TenantOf(value.substr(kScheme.size()));
  if (tenant) return *std::move(tenant);
  return Unauthenticated("this daemon does not know the token; ask its owner for a current one");
}

}  // namespace cubind
