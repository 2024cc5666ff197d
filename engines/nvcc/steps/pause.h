#pragma once

#include "engines/nvcc/steps/io.h"
#include "engines/nvcc/steps/protocol.h"

namespace cubind::engines::nvcc {

// The part of a paused step that is the same for every compiler. It lives in a process that runs
// the compiler over a prefix, stops, and from then on forks a child for each step to be resumed.
class Pause {
 public:
  // Takes over this process's output streams.
  Pause(const StepOrder& order, UniqueFd requests);

  size_t prefix_bytes() const { return order_.prefix_bytes; }
  bool resumed() const { return static_cast<bool>(result_); }

  // Call at the end of the prefix. Returns only in a child, with the whole input of its step.
  UniqueFd Serve();

  // Ends a process that can no longer be trusted to match a plain run. The step that waits for it
  // then runs plainly.
  [[noreturn]] static void GiveUp();

 private:
  const StepOrder order_;
  const Messages prefix_messages_;
  UniqueFd requests_;
  UniqueFd result_;
};

}  // namespace cubind::engines::nvcc
