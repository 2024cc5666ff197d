// hiredis writes and parses the protocol. The socket is a Connection, not hiredis's own, because
// Debian 12's hiredis has no TLS, and no version can bound a reply's size or a whole command's
// time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/net/connection.h"
#include "server/store/remote/location.h"
#include "server/store/remote/remote_backend.h"

struct redisReader;

namespace cubind {

// Trusts the system's authorities, or those of `ca-file`.
absl::StatusOr<std::shared_ptr<TlsContext>> MakeTlsContext(const Location& location);

// One string, number or nil, or the server's refusal.
struct RedisReply {
  std::optional<std::string> text;
  std::string error;
};

// Not thread-safe. Discard it after any error.
class RedisConnection {
 public:
  // `tls` may be null.
  static absl::StatusOr<std::unique_ptr<RedisConnection>> Open(
      const Address& address, const std::shared_ptr<TlsContext>& tls, TransferDeadline& deadline);
  ~RedisConnection();
  RedisConnection(const RedisConnection&) = delete;
  RedisConnection& operator=(const RedisConnection&) = delete;

  // A reply of more than `limit` bytes is limit_exceeded.
  absl::StatusOr<RedisReply> Call(const std::vector<absl::string_view>& words, uint64_t limit,
                                  TransferDeadline& deadline);

 private:
  explicit RedisConnection(Connection connection);
  absl::StatusOr<RedisReply> Receive(uint64_t limit, TransferDeadline& deadline);

  Connection connection_;
  redisReader* reader_;
};

}  // namespace cubind
