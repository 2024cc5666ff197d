#include "server/store/remote/redis_connection.h"

#include <hiredis/hiredis.h>

#include <array>

#include "absl/cleanup/cleanup.h"
#include "common/base/text.h"

namespace cubind {
namespace {

absl::Status NotRedis() { return Unavailable("it does not speak the Redis protocol"); }

}  // namespace

absl::StatusOr<std::shared_ptr<TlsContext>> MakeTlsContext(const Location& location) {
  CUBIND_ASSIGN_OR_RETURN(std::shared_ptr<TlsContext> tls, TlsContext::Make(/*http2=*/false));
  const std::string authorities = location.Option("ca-file");
  if (const absl::Status status = tls->Trust(authorities); !status.ok()) {
    return InvalidRequest("no PEM certificates in ", Quoted(authorities), ": ", status.message());
  }
  const std::string own = location.Option("cert-file");
  if (own.empty()) return tls;
  const std::string key = location.Option("key-file").empty() ? own : location.Option("key-file");
  absl::Status status = tls->UseCertificate(own);
  if (status.ok()) status = tls->UseKey(key);
  if (status.ok()) return tls;
  return InvalidRequest("cannot use ", Quoted(own), " with the key in ", Quoted(key), ": ",
                        status.message());
}

RedisConnection::RedisConnection(Connection connection)
    : connection_(std::move(connection)), reader_(redisReaderCreate()) {}

RedisConnection::~RedisConnection() { redisReaderFree(reader_); }

absl::StatusOr<std::unique_ptr<RedisConnection>> RedisConnection::Open(
    const Address& address, const std::shared_ptr<TlsContext>& tls, TransferDeadline& deadline) {
  absl::StatusOr<Connection> connection = Connection::Open(address, deadline);
  absl::Status status = connection.status();
  if (absl::IsNotFound(status)) return Unavailable("cannot resolve its name: ", status.message());
  if (absl::IsUnavailable(status)) return Unavailable("cannot connect: ", status.message());
  if (status.ok() && tls != nullptr) status = connection->StartTls(tls, address.host, deadline);
  if (absl::IsPermissionDenied(status)) {
    return Unavailable("its certificate is refused: ", status.message(),
                       "; check the host's name, or add ?ca-file=FILE");
  }
  if (absl::IsFailedPrecondition(status)) return Unavailable(status.message());
  CUBIND_RETURN_IF_ERROR(status);
  CUBIND_RETURN_IF_ERROR(deadline.StartStep());
  return std::unique_ptr<RedisConnection>(new RedisConnection(*std::move(connection)));
}

absl::StatusOr<RedisReply> RedisConnection::Receive(uint64_t limit, TransferDeadline& deadline) {
  constexpr uint64_t kFramingBytes = 1024;
  std::array<char, 64 << 10> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  void* parsed = nullptr;
  for (uint64_t total = 0; parsed == nullptr;) {
    CUBIND_ASSIGN_OR_RETURN(const size_t count, connection_.Receive(buffer, deadline));
    // No command of ours gets an array, for which hiredis would allocate whatever it is told to.
    if (total == 0 && absl::string_view("$+-:").find(buffer[0]) == std::string::npos) {
      return NotRedis();
    }
    total += count;
    if (total > limit + kFramingBytes) return LimitExceeded("it is larger than --shared-max-size");
    if (redisReaderFeed(reader_, buffer.data(), count) != REDIS_OK ||
        redisReaderGetReply(reader_, &parsed) != REDIS_OK) {
      return NotRedis();
    }
    if (parsed == nullptr && deadline.passed()) return deadline.Error();
  }
  const absl::Cleanup free_parsed = [parsed] { freeReplyObject(parsed); };
  if (reader_->pos != reader_->len) return NotRedis();
  const redisReply& reply = *static_cast<redisReply*>(parsed);
  if (reply.type == REDIS_REPLY_NIL) return RedisReply{};
  if (reply.type == REDIS_REPLY_INTEGER) return RedisReply{.text = absl::StrCat(reply.integer)};
  std::string text(reply.str, reply.len);
  if (reply.type == REDIS_REPLY_ERROR) return RedisReply{.error = std::move(text)};
  return RedisReply{.text = std::move(text)};
}

absl::StatusOr<RedisReply> RedisConnection::Call(const std::vector<absl::string_view>& words,
                                                 uint64_t limit, TransferDeadline& deadline) {
  std::vector<const char*> starts;
  std::vector<size_t> sizes;
  for (const absl::string_view word : words) {
    starts.push_back(word.empty() ? "" : word.data());
    sizes.push_back(word.size());
  }
  char* command = nullptr;
  const auto size =
      redisFormatCommandArgv(&command, static_cast<int>(words.size()), starts.data(), sizes.data());
  if (size < 0) return Unavailable("there is no memory for a command");
  const absl::Cleanup free_command = [command] { redisFreeCommand(command); };
  CUBIND_RETURN_IF_ERROR(connection_.Send({command, static_cast<size_t>(size)}, deadline));
  return Receive(limit, deadline);
}

}  // namespace cubind
