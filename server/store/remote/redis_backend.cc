// Records are the strings `PREFIX:v1:KEY`. A lease is `PREFIX:lease:KEY`, and expires on the
// server's own clock.
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "server/store/remote/connection_pool.h"
#include "server/store/remote/credentials.h"
#include "server/store/remote/redis_connection.h"
#include "server/store/remote/remote_backend.h"

namespace cubind {
namespace {

constexpr uint64_t kShortReply = 1024;

// A value that is not a string counts as absent, and so does a lease that would never expire.
constexpr char kReplaceScript[] = R"(
local held = redis.pcall('GET', KEYS[1])
if (type(held) == 'string' and held or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1)";
constexpr char kLeaseScript[] = R"(
local holder = redis.pcall('GET', KEYS[1])
if type(holder) == 'string' and holder ~= ARGV[1] and redis.call('PTTL', KEYS[1]) > 0 then
  return string.sub(holder, 1, 256)
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return ARGV[1])";
constexpr char kReleaseScript[] = R"(
if redis.pcall('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
return '')";

// What Redis answers to anything at all, before it hangs up.
constexpr char kTooManyClients[] = "ERR max number of clients";

absl::Status RedisRefusal(const std::string& error) {
  const auto is = [&](absl::string_view code) { return absl::StartsWith(error, code); };
  if (is(kTooManyClients)) return Unavailable("it is full of clients; raise its maxclients");
  // Inside a script, the code may not come first.
  if (absl::StrContains(error, "OOM command not allowed")) {
    return Unavailable("its memory is full; set its maxmemory-policy to allkeys-lru");
  }
  return Unavailable("it answered ", Quoted(error),
                     is("NOAUTH")     ? "; set REDISCLI_AUTH, or add ?password-file=FILE"
                     : is("MOVED")    ? "; Redis Cluster is not supported, so name a single primary"
                     : is("READONLY") ? "; name the primary, or add ?read-only"
                                      : "");
}

// The server's text is never quoted, because it could repeat the password.
absl::Status AuthRefusal(const std::string& error) {
  const auto is = [&](absl::string_view code) { return absl::StartsWith(error, code); };
  if (is(kTooManyClients)) return RedisRefusal(kTooManyClients);
  if (is("WRONGPASS") || is("ERR invalid password")) {
    return Unavailable("it refused the user or the password");
  }
  if (is("ERR AUTH <password> called without") || is("ERR Client sent AUTH")) {
    return Unavailable("it has no password; unset REDISCLI_AUTH, or remove ?password-file");
  }
  if (is("DENIED")) return Unavailable("it is in protected mode; give it a password");
  return Unavailable("it answered AUTH with an error; see the server's log");
}

class RedisBackend final : public RemoteBackend {
 public:
  RedisBackend(Location location, Address address, std::shared_ptr<TlsContext> tls)
      : location_(std::move(location)),
        address_(std::move(address)),
        tls_(std::move(tls)),
        prefix_(location_.Option("prefix").empty() ? "cubind" : location_.Option("prefix")) {}

  absl::StatusOr<Blob> Get(const Digest& key, uint64_t limit, TransferDeadline& deadline) override {
    CUBIND_ASSIGN_OR_RETURN(RedisReply reply, Call({"GET", RecordName(key)}, limit, deadline));
    return Blob{.bytes = std::move(reply.text)};
  }

  absl::StatusOr<bool> Put(const Digest& key, const std::string& bytes, const Blob* replaces,
                           TransferDeadline& deadline) override {
    const std::string name = RecordName(key);
    CUBIND_ASSIGN_OR_RETURN(const RedisReply reply,
                            replaces == nullptr ? Call({"SET", name, bytes}, kShortReply, deadline)
                                                : Call({"EVAL", kReplaceScript, "1", name,
                                                        replaces->bytes.value_or(""), bytes},
                                                       kShortReply, deadline));
    return reply.text != "0";
  }

  bool has_leases() const override { return true; }

  absl::StatusOr<std::string> Lease(const Claim& claim, TransferDeadline& deadline) override {
    return CallForToken({"EVAL", kLeaseScript, "1", LeaseName(claim), claim.token,
                         absl::StrCat(claim.lifetime.count())},
                        deadline);
  }

  absl::StatusOr<std::string> Holder(const Claim& claim, TransferDeadline& deadline) override {
    return CallForToken({"GET", LeaseName(claim)}, deadline);
  }

  absl::StatusOr<std::string> Release(const Claim& claim, TransferDeadline& deadline) override {
    return CallForToken({"EVAL", kReleaseScript, "1", LeaseName(claim), claim.token}, deadline);
  }

  absl::StatusOr<std::string> Password() const {
    const std::string file = location_.Option("password-file");
    if (!file.empty()) return ReadSecret(file);
    return GetEnv("REDISCLI_AUTH");
  }

 private:
  std::string RecordName(const Digest& key) const { return prefix_ + ":v1:" + key.Hex(); }
  std::string LeaseName(const Claim& claim) const { return prefix_ + ":lease:" + claim.key.Hex(); }

  absl::StatusOr<std::unique_ptr<RedisConnection>> Connect(TransferDeadline& deadline) const {
    CUBIND_ASSIGN_OR_RETURN(const std::string password, Password());
    CUBIND_ASSIGN_OR_RETURN(auto connection, RedisConnection::Open(address_, tls_, deadline));
    if (!password.empty()) {
      std::vector<absl::string_view> words = {"AUTH", password};
      if (!location_.user.empty()) words.insert(words.begin() + 1, location_.user);
      CUBIND_ASSIGN_OR_RETURN(const RedisReply reply,
                              connection->Call(words, kShortReply, deadline));
      if (!reply.error.empty()) return AuthRefusal(reply.error);
      CUBIND_RETURN_IF_ERROR(deadline.StartStep());
    }
    if (!location_.path.empty()) {
      CUBIND_ASSIGN_OR_RETURN(
          const RedisReply reply,
          connection->Call({"SELECT", location_.path.substr(1)}, kShortReply, deadline));
      if (!reply.error.empty()) return RedisRefusal(reply.error);
      CUBIND_RETURN_IF_ERROR(deadline.StartStep());
    }
    return connection;
  }

  // Every command here can safely be sent twice.
  absl::StatusOr<RedisReply> Call(const std::vector<absl::string_view>& words, uint64_t limit,
                                  TransferDeadline& deadline) {
    const auto exchange =
        [&](std::unique_ptr<RedisConnection>& connection) -> absl::StatusOr<RedisReply> {
      if (connection == nullptr) {
        CUBIND_ASSIGN_OR_RETURN(connection, Connect(deadline));
      }
      CUBIND_ASSIGN_OR_RETURN(RedisReply reply, connection->Call(words, limit, deadline));
      if (absl::StartsWith(reply.error, "WRONGTYPE")) return RedisReply{};
      // The connection is dropped after a refusal: following a fail-over, the host's name leads to
      // another server.
      if (!reply.error.empty()) connection = nullptr;
      return reply;
    };
    CUBIND_ASSIGN_OR_RETURN(RedisReply reply, connections_.Use(deadline, exchange));
    if (!reply.error.empty()) return RedisRefusal(reply.error);
    return reply;
  }

  absl::StatusOr<std::string> CallForToken(const std::vector<absl::string_view>& words,
                                           TransferDeadline& deadline) {
    CUBIND_ASSIGN_OR_RETURN(const RedisReply reply, Call(words, kShortReply, deadline));
    return reply.text.value_or("");
  }

  const Location location_;
  const Address address_;
  const std::shared_ptr<TlsContext> tls_;
  const std::string prefix_;
  ConnectionPool<RedisConnection> connections_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RemoteBackend>> OpenRedis(const Location& location) {
  const std::string& host = location.authority;
  const bool has_port = absl::StrContains(host, ':') && !absl::EndsWith(host, "]");
  const absl::StatusOr<Address> address = Address::Parse(has_port ? host : host + ":6379");
  if (!address.ok() || address->is_unix()) return InvalidRequest("write the server as HOST[:PORT]");
  if (uint32_t database = 0;
      !location.path.empty() && !absl::SimpleAtoi(location.path.substr(1), &database)) {
    return InvalidRequest("the path must be a database's number; for a name, add ?prefix=NAME");
  }
  std::shared_ptr<TlsContext> tls;
  if (location.scheme == "rediss") {
    CUBIND_ASSIGN_OR_RETURN(tls, MakeTlsContext(location));
  }
  auto backend = std::make_unique<RedisBackend>(location, *address, std::move(tls));
  CUBIND_ASSIGN_OR_RETURN(const std::string password, backend->Password());
  if (password.empty() && !location.user.empty()) {
    return InvalidRequest("a user needs a password; set REDISCLI_AUTH, or add ?password-file=FILE");
  }
  return backend;
}

}  // namespace cubind
