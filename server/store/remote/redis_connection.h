// hiredis writes and parses the protocol. The socket is ours, because Debian 12's hiredis has no
// TLS, and no version can bound a reply's size or a whole command's time.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/net/address.h"
#include "server/store/remote/deadline.h"
#include "server/store/remote/location.h"

struct redisReader;

namespace cubind {

using TlsContext = std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)>;

// Trusts the system's authorities, or those of `ca-file`.
absl::StatusOr<TlsContext> MakeTlsContext(const Location& location);

// One string, number or nil, or the server's refusal.
struct RedisReply {
  std::optional<std::string> text;
  std::string error;
};

// For one thread at a time; of no use after any error.
class RedisConnection {
 public:
  // `tls` may be null.
  static absl::StatusOr<std::unique_ptr<RedisConnection>> Open(const Address& address, SSL_CTX* tls,
                                                               Deadline& deadline);
  ~RedisConnection();
  RedisConnection(const RedisConnection&) = delete;
  RedisConnection& operator=(const RedisConnection&) = delete;

  // A reply of more than `limit` bytes is limit_exceeded.
  absl::StatusOr<RedisReply> Call(const std::vector<absl::string_view>& words, uint64_t limit,
                                  Deadline& deadline);

 private:
  explicit RedisConnection(UniqueFd socket);
  absl::Status StartTls(const std::string& host, SSL_CTX* tls, Deadline& deadline);
  // After a read, write or handshake that returned `result`: waits until it can be tried again.
  absl::Status AwaitRetry(ssize_t result, short events, Deadline& deadline);
  absl::Status Send(absl::string_view bytes, Deadline& deadline);
  absl::StatusOr<RedisReply> Receive(uint64_t limit, Deadline& deadline);

  UniqueFd socket_;
  SSL* tls_ = nullptr;
  redisReader* reader_;
};

}  // namespace cubind
