#pragma once

#include "client/transport/canceller.h"

namespace cubind {

// While an Interrupt lives, the first SIGINT or SIGTERM cancels the work, and a second ends the
// process. Only one may exist at a time.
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
