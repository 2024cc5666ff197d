#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "server/rpc/options.h"
#include "server/rpc/unix_listener.h"

namespace cubind {

// Carries out --warm: it runs the `cubin` beside the daemon, as a client like any other. That has a
// private socket, so it works whatever the daemon listens on, and warms the owner's cache.
class StartupWarm {
 public:
  StartupWarm() = default;
  // Ends the client if it still runs.
  ~StartupWarm();
  StartupWarm(const StartupWarm&) = delete;
  StartupWarm& operator=(const StartupWarm&) = delete;

  // `take` gets each connection. Does nothing without --warm.
  absl::Status Start(const DaemonOptions& options, std::function<void(UniqueFd)> take);

  // Never waits. Requests that failed are logged, and do not keep the daemon from serving.
  bool Done();

 private:
  void RemoveSocket();

  std::string folder_;
  std::unique_ptr<UnixListener> socket_;
  pid_t client_ = 0;
};

}  // namespace cubind
