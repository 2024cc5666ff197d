// The kernel does not say whether a signal was sent to one process, to its process group, or to
// every process of a job. Two idle processes show the difference: one in this process's group, and
// one in a group of its own. Nobody knows their pids, so they get only the signals sent to many.
#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <csignal>
#include <string>
#include <vector>

#include "common/base/unique_fd.h"

namespace cubind {

class SignalWitnesses {
 public:
  using Clock = std::chrono::steady_clock;

  // This process must have one thread, and `signals` blocked. `command` is the end of its own
  // command line. A witness that cannot be started sees nothing.
  SignalWitnesses(const sigset_t& signals, const std::vector<std::string>& command);
  SignalWitnesses(const SignalWitnesses&) = delete;
  ~SignalWitnesses();

  // Readable when there are reports to take.
  int descriptor() const { return reports_.get(); }
  void TakeReports();

  // Whether a report that was taken after `since` shows that `process` has been sent the signal.
  bool Reached(pid_t process, int number, Clock::time_point since) const;

  // Call it for each child that has been reaped.
  void Forget(pid_t child);

 private:
  struct Witness {
    pid_t pid = -1;
    // By the signal's number.
    std::array<Clock::time_point, NSIG> last_report{};
  };

  UniqueFd reports_;
  // Kept open, so that `reports_` does not stay readable if the witnesses die.
  UniqueFd writer_;
  Witness in_group_;
  Witness outside_group_;
};

}  // namespace cubind
