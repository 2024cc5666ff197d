#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "common/base/status.h"
#include "common/base/unique_fd.h"

namespace cubind {

// A Unix socket whose connections the daemon accepts itself, because gRPC does not say which user
// is at the other end. A lock on `PATH.lock` tells a live socket from one left by a killed daemon.
class UnixListener {
 public:
  // Null if another daemon holds the path.
  static absl::StatusOr<std::unique_ptr<UnixListener>> Claim(const std::string& path);
  // Removes the socket and gives up the path.
  ~UnixListener();

  // `take` gets each connection, on the listener's own thread.
  absl::Status Listen(mode_t mode, std::function<void(UniqueFd)> take);

 private:
  UnixListener(std::string path, UniqueFd lock) : path_(std::move(path)), lock_(std::move(lock)) {}
  void Accept(const std::function<void(UniqueFd)>& take);

  const std::string path_;
  const UniqueFd lock_;
  UniqueFd socket_;
  UniqueFd stop_;
  std::jthread thread_;
};

// Whether something accepts connections at `path`.
bool SocketAnswers(const std::string& path);

}  // namespace cubind
