#pragma once

#include "client/transport/canceller.h"

namespace cubind {

// While it lives, the first SIGINT or SIGTERM cancels, and a second ends the process. One at a
// time.
class Interrupt {
 public:
  Interrupt();
  ~Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;

  const Canceller* canceller() const { return &canceller_; }
  // The signal that came, or 0.
  int signal() const { return signal_; }

 private:
  static void Handle(int signal);

  Canceller canceller_;
  std::atomic<int> signal_ = 0;
};

}  // namespace cubind
