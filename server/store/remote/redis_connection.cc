#include "server/store/remote/redis_connection.h"

#include <hiredis/hiredis.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <poll.h>

#include <array>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "common/base/net/authorities.h"
#include "common/base/text.h"

namespace cubind {
namespace {

constexpr size_t kSocketChunk = 64 << 10;

std::string TlsErrorText() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : ErrnoText();
}

absl::Status AwaitSocket(int fd, short events, const Deadline& deadline) {
  pollfd watched{.fd = fd, .events = events};
  while (poll(&watched, 1, deadline.MillisecondsLeft()) <= 0) {
    if (deadline.passed()) return deadline.Error();
  }
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> ConnectTo(const addrinfo& place, const Deadline& deadline) {
  UniqueFd fd(socket(place.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd || (connect(fd.get(), place.ai_addr, place.ai_addrlen) != 0 && errno != EINPROGRESS)) {
    return Unavailable("cannot connect: ", ErrnoText());
  }
  CUBIND_RETURN_IF_ERROR(AwaitSocket(fd.get(), POLLOUT, deadline));
  int failure = 0;
  socklen_t size = sizeof failure;
  getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &failure, &size);
  errno = failure;
  if (failure != 0) return Unavailable("cannot connect: ", ErrnoText());
  const int on = 1;
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

absl::Status NotRedis() { return Unavailable("it does not speak the Redis protocol"); }

}  // namespace

absl::StatusOr<TlsContext> MakeTlsContext(const Location& location) {
  TlsContext tls(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (tls == nullptr) return Unavailable("cannot start TLS: ", TlsErrorText());
  SSL_CTX_set_min_proto_version(tls.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
  const std::string authorities = location.Option("ca-file");
  if (authorities.empty()) {
    SSL_CTX_set_default_verify_paths(tls.get());
    if (const char* file = SystemAuthoritiesFile()) {
      SSL_CTX_load_verify_locations(tls.get(), file, nullptr);
    }
  } else if (SSL_CTX_load_verify_locations(tls.get(), authorities.c_str(), nullptr) != 1) {
    return InvalidRequest("no PEM certificates in ", Quoted(authorities), ": ", TlsErrorText());
  }
  const std::string own = location.Option("cert-file");
  const std::string key = location.Option("key-file").empty() ? own : location.Option("key-file");
  if (!own.empty() &&
      (SSL_CTX_use_certificate_chain_file(tls.get(), own.c_str()) != 1 ||
       SSL_CTX_use_PrivateKey_file(tls.get(), key.c_str(), SSL_FILETYPE_PEM) != 1)) {
    return InvalidRequest("cannot use ", Quoted(own), " with the key in ", Quoted(key), ": ",
                          TlsErrorText());
  }
  return tls;
}

RedisConnection::RedisConnection(UniqueFd socket)
    : socket_(std::move(socket)), reader_(redisReaderCreate()) {}

RedisConnection::~RedisConnection() {
  redisReaderFree(reader_);
  SSL_free(tls_);
}

absl::StatusOr<std::unique_ptr<RedisConnection>> RedisConnection::Open(const Address& address,
                                                                       SSL_CTX* tls,
                                                                       Deadline& deadline) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code =
          getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found)) {
    return Unavailable("cannot resolve its name: ", gai_strerror(code));
  }
  const absl::Cleanup free_found = [found] { freeaddrinfo(found); };
  absl::StatusOr<UniqueFd> fd = Unavailable("its name has no address");
  for (const addrinfo* next = found; next != nullptr && !fd.ok(); next = next->ai_next) {
    deadline.Restart();
    fd = ConnectTo(*next, deadline);
  }
  if (!fd.ok()) return fd.status();
  std::unique_ptr<RedisConnection> connection(new RedisConnection(*std::move(fd)));
  if (tls != nullptr) CUBIND_RETURN_IF_ERROR(connection->StartTls(address.host, tls, deadline));
  deadline.Restart();
  return connection;
}

absl::Status RedisConnection::StartTls(const std::string& host, SSL_CTX* tls, Deadline& deadline) {
  deadline.Restart();
  tls_ = SSL_new(tls);
  if (tls_ == nullptr || SSL_set_fd(tls_, socket_.get()) != 1) return Unavailable(TlsErrorText());
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_), host.c_str()) != 1) {
    if (SSL_set1_host(tls_, host.c_str()) != 1) return Unavailable(TlsErrorText());
    SSL_set_tlsext_host_name(tls_, host.c_str());
  }
  ERR_clear_error();
  for (int result = 0; (result = SSL_connect(tls_)) != 1;) {
    if (const long problem = SSL_get_verify_result(tls_); problem != X509_V_OK) {
      return Unavailable("its certificate is refused: ", X509_verify_cert_error_string(problem),
                         "; check the host's name, or add ?ca-file=FILE");
    }
    CUBIND_RETURN_IF_ERROR(AwaitRetry(result, POLLIN, deadline));
  }
  return absl::OkStatus();
}

absl::Status RedisConnection::AwaitRetry(ssize_t result, short events, Deadline& deadline) {
  if (tls_ != nullptr) {
    const int need = SSL_get_error(tls_, static_cast<int>(result));
    if (need == SSL_ERROR_SSL) return Unavailable("TLS failed: ", TlsErrorText());
    if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE) result = 0;
    events = need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
  } else if (result < 0 && errno != EAGAIN && errno != EINTR) {
    return Unavailable("the connection was lost: ", ErrnoText());
  }
  if (result == 0) return Unavailable("it closed the connection");
  return AwaitSocket(socket_.get(), events, deadline);
}

absl::Status RedisConnection::Send(absl::string_view bytes, Deadline& deadline) {
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kSocketChunk);
    const ssize_t sent = tls_ != nullptr ? SSL_write(tls_, bytes.data(), static_cast<int>(size))
                                         : send(socket_.get(), bytes.data(), size, MSG_NOSIGNAL);
    if (sent <= 0) {
      CUBIND_RETURN_IF_ERROR(AwaitRetry(sent, POLLOUT, deadline));
      continue;
    }
    deadline.Moved(sent);
    bytes.remove_prefix(sent);
  }
  return absl::OkStatus();
}

absl::StatusOr<RedisReply> RedisConnection::Receive(uint64_t limit, Deadline& deadline) {
  constexpr uint64_t kFramingBytes = 1024;
  std::array<char, kSocketChunk> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  void* parsed = nullptr;
  for (uint64_t total = 0; parsed == nullptr;) {
    const ssize_t count = tls_ != nullptr ? SSL_read(tls_, buffer.data(), buffer.size())
                                          : recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count <= 0) {
      CUBIND_RETURN_IF_ERROR(AwaitRetry(count, POLLIN, deadline));
      continue;
    }
    // No command of ours gets an array, for which hiredis would allocate whatever it is told to.
    if (total == 0 && absl::string_view("$+-:").find(buffer[0]) == std::string::npos) {
      return NotRedis();
    }
    total += count;
    if (total > limit + kFramingBytes) return LimitExceeded("it is larger than --shared-max-size");
    deadline.Moved(count);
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
                                                 uint64_t limit, Deadline& deadline) {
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
  CUBIND_RETURN_IF_ERROR(Send({command, static_cast<size_t>(size)}, deadline));
  return Receive(limit, deadline);
}

}  // namespace cubind
