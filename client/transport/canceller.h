#pragma once

#include <sys/eventfd.h>

#include <atomic>

#include "common/base/unique_fd.h"

namespace cubind {

// Ends any number of calls, present and future, from another thread or from a signal handler.
class Canceller {
 public:
  void Cancel() {
    cancelled_ = true;
    eventfd_write(event_.get(), 1);
  }
  bool cancelled() const { return cancelled_; }
  // Readable once cancelled. Negative if the process had no descriptor to spare.
  int fd() const { return event_.get(); }

 private:
  std::atomic<bool> cancelled_{false};
  const UniqueFd event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace cubind
