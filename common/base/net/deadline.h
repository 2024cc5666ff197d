#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

#include "common/base/status.h"

namespace cubind {

// Limits how long a Connection waits. A call to a daemon and a transfer to a shared cache each have
// their own rule for that, and their own error.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~Deadline() = default;

  // Waits until `fd` is ready for `events`, as poll names them.
  virtual absl::Status Await(int fd, short events) = 0;
  // Called before each round trip that opens a connection. An error ends the attempt.
  virtual absl::Status StartStep() = 0;
  virtual absl::Status Pause(std::chrono::milliseconds pause) const {
    std::this_thread::sleep_for(pause);
    return absl::OkStatus();
  }
  // Called with the number of bytes that were just sent or received.
  virtual void AddProgress(uint64_t /*bytes*/) {}
};

}  // namespace cubind
