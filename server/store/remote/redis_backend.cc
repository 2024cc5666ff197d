// Records are the strings `PREFIX:v1:KEY`. All but Withdrawals have an expiry time, because a
// server with a `volatile-` policy evicts only keys that have one. A lease is `PREFIX:lease:KEY`,
// and expires on the server's own clock.
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/base/flags/values.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "server/store/remote/connection_pool.h"
#include "server/store/remote/credentials.h"
#include "server/store/remote/redis_connection.h"
#include "server/store/remote/remote_backend.h"

namespace cubind {
namespace {

constexpr uint64_t kShortReply = 1024;
constexpr std::chrono::days kUsualRecordLifetime(30);

// A value that is not a string counts as absent, and so does a lease that would never expire.
constexpr char kReplaceScript[] = R"(
local held = redis.pcall('GET', KEYS[1])
if (type(held) == 'string' and held or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return 1)";
// Takes the lifetime, and whether the daemon may write. No record's time is shortened. A user who
// is not allowed PEXPIRE writes the record again, once a tenth of its time has passed.
constexpr char kRenewScript[] = R"(
local lifetime, writer = tonumber(ARGV[1]), ARGV[2] == '1'
for _, key in ipairs(KEYS) do
  local left = redis.call('PTTL', key)
  if left < lifetime and left >= (writer and -1 or 0)
      and redis.pcall('PEXPIRE', key, ARGV[1]) ~= 1 and writer and left < 0.9 * lifetime then
    local held = redis.pcall('GET', key)
    if type(held) == 'string' then redis.pcall('SET', key, held, 'PX', ARGV[1]) end
  end
end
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
  RedisBackend(Location location, Address address, std::shared_ptr<TlsContext> tls,
               std::chrono::milliseconds lifetime)
      : location_(std::move(location)),
        address_(std::move(address)),
        tls_(std::move(tls)),
        lifetime_(lifetime),
        prefix_(location_.Option("prefix").empty() ? "cubind" : location_.Option("prefix")) {}

  absl::StatusOr<Blob> Get(const Digest& key, uint64_t limit, TransferDeadline& deadline) override {
    CUBIND_ASSIGN_OR_RETURN(RedisReply reply, Call({"GET", RecordName(key)}, limit, deadline));
    return Blob{.bytes = std::move(reply.text)};
  }

  absl::StatusOr<bool> Put(const Digest& key, const std::string& bytes, const Blob* replaces,
                           TransferDeadline& deadline) override {
    const std::string name = RecordName(key);
    const std::string lifetime = absl::StrCat(lifetime_.count());
    CUBIND_ASSIGN_OR_RETURN(const RedisReply reply,
                            replaces == nullptr
                                ? Call({"SET", name, bytes, "PX", lifetime}, kShortReply, deadline)
                                : Call({"EVAL", kReplaceScript, "1", name,
                                        replaces->bytes.value_or(""), bytes, lifetime},
                                       kShortReply, deadline));
    return reply.text != "0";
  }

  absl::StatusOr<bool> PutWithdrawal(const Digest& key, const std::string& bytes,
                                     TransferDeadline& deadline) override {
    CUBIND_RETURN_IF_ERROR(Call({"SET", RecordName(key), bytes}, kShortReply, deadline).status());
    return true;
  }

  std::chrono::milliseconds record_lifetime() const override { return lifetime_; }

  absl::StatusOr<bool> Renew(const std::vector<Digest>& keys, TransferDeadline& deadline) override {
    std::vector<std::string> words = {"EVAL", kRenewScript, absl::StrCat(keys.size())};
    for (const Digest& key : keys) words.push_back(RecordName(key));
    words.push_back(absl::StrCat(lifetime_.count()));
    words.emplace_back(location_.read_only ? "0" : "1");
    const absl::Status status = Call({words.begin(), words.end()}, kShortReply, deadline).status();
    // A reader may well be allowed nothing but GET.
    if (location_.read_only && absl::IsUnavailable(status)) return false;
    CUBIND_RETURN_IF_ERROR(status);
    return true;
  }

  // A password proves nothing by itself, since the server's default user may need none. With XX,
  // SET changes only a key that exists, and this one never does.
  absl::StatusOr<bool> KeepsStrangersOut(const Digest& key, TransferDeadline& deadline) override {
    CUBIND_ASSIGN_OR_RETURN(const auto stranger, RedisConnection::Open(address_, tls_, deadline));
    CUBIND_ASSIGN_OR_RETURN(
        const RedisReply reply,
        stranger->Call({"SET", RecordName(key) + ":probe", "", "XX"}, kShortReply, deadline));
    return absl::StartsWith(reply.error, "NOAUTH") || absl::StartsWith(reply.error, "NOPERM");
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
  const std::chrono::milliseconds lifetime_;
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
  absl::StatusOr<std::chrono::milliseconds> lifetime(kUsualRecordLifetime);
  if (const std::string text = location.Option("expire"); !text.empty())
    lifetime = ParseDuration(text);
  if (!lifetime.ok() || *lifetime < std::chrono::seconds(1)) {
    return InvalidRequest("expire is a time of at least 1s, such as 720h");
  }
  auto backend = std::make_unique<RedisBackend>(location, *address, std::move(tls), *lifetime);
  CUBIND_ASSIGN_OR_RETURN(const std::string password, backend->Password());
  if (password.empty() && !location.user.empty()) {
    return InvalidRequest("a user needs a password; set REDISCLI_AUTH, or add ?password-file=FILE");
  }
  return backend;
}

}  // namespace cubind
