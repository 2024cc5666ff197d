#pragma once

#include <unistd.h>

#include <future>
#include <memory>
#include <thread>

#include "cubind/client.h"

namespace cubind {

struct PendingResult::State {
  // A forked child has neither the thread nor the right to cancel its parent's compile.
  bool Inherited() const { return pid != getpid(); }

  const pid_t pid = getpid();
  // Keeps the backend alive.
  std::shared_ptr<void> client;
  std::promise<Result> promise;
  const std::shared_future<Result> result = promise.get_future();
  // Last, so that it is stopped and joined first. Empty if the request failed before it was sent.
  std::jthread thread;
};

}  // namespace cubind
