#include "client/cli/supervise.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <deque>
#include <optional>
#include <utility>

#include "client/cli/report.h"
#include "client/cli/signal_witness.h"
#include "common/base/text.h"

namespace cubind {
namespace {

using Clock = SignalWitnesses::Clock;

// systemd and Slurm signal a job's processes one by one. A signal that no witness gets within this
// time of our own was sent to this process alone.
constexpr std::chrono::milliseconds kTimeToSignalAll(250);

bool IsStopSignal(int number) {
  return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

void SetBlocked(int number, bool blocked) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &only, nullptr);
}

[[noreturn]] void Become(std::vector<std::string> command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  execvp(words.front(), words.data());
  const int code = errno == ENOENT ? 127 : 126;
  const std::string cause = ErrnoText();
  Print(absl::StrCat("cubin: cannot run ", Quoted(command.front()), ": ", cause, "\n"), stderr);
  _exit(code);
}

// Passes on to a running command the signals that reach this process but not the command.
class SignalRelay {
 public:
  // `incoming` is a signalfd, which does not block.
  SignalRelay(pid_t command, int incoming, SignalWitnesses& witnesses)
      : command_(command), incoming_(incoming), witnesses_(witnesses) {}

  // Passes on all that have arrived, whoever else has got them.
  void PassOnAll() {
    TakeSignals();
    for (; !held_.empty(); held_.pop_front()) PassOn(held_.front().info);
  }

  // Returns the command's wait status.
  int RunUntilExit() {
    while (true) {
      if (const std::optional<int> status = ReapChildren()) return *status;
      StopIfCommandHas();
      std::array<pollfd, 2> waits = {
          {{incoming_, POLLIN, 0}, {witnesses_.descriptor(), POLLIN, 0}}};
      constexpr int kPollMilliseconds = 10;
      poll(waits.data(), waits.size(), held_.empty() ? -1 : kPollMilliseconds);
      TakeSignals();
      witnesses_.TakeReports();
      PassOnDue();
    }
  }

 private:
  struct HeldSignal {
    signalfd_siginfo info;
    Clock::time_point arrived;
  };

  void TakeSignals() {
    for (signalfd_siginfo info{}; read(incoming_, &info, sizeof info) == sizeof info;) {
      const int number = static_cast<int>(info.ssi_signo);
      if (IsStopSignal(number) || number == SIGCONT) {
        asked_to_stop_ = number == SIGCONT ? 0 : number;
        // The kernel lets each of these cancel the other, so a witness may never report the first.
        std::erase_if(held_, [&](const HeldSignal& held) {
          const int earlier = static_cast<int>(held.info.ssi_signo);
          return number == SIGCONT ? IsStopSignal(earlier) : earlier == SIGCONT;
        });
      }
      // What the command sends to its parent is not meant for the command.
      const auto sender = static_cast<pid_t>(info.ssi_pid);
      if (number != SIGCHLD && sender != command_ && sender != getpid())
        held_.push_back({info, Clock::now()});
    }
  }

  void PassOnDue() {
    std::erase_if(held_, [&](const HeldSignal& held) {
      return witnesses_.Reached(command_, static_cast<int>(held.info.ssi_signo),
                                held.arrived - kTimeToSignalAll);
    });
    for (; !held_.empty() && Clock::now() > held_.front().arrived + kTimeToSignalAll;
         held_.pop_front()) {
      PassOn(held_.front().info);
    }
  }

  void PassOn(const signalfd_siginfo& info) const {
    const int number = static_cast<int>(info.ssi_signo);
    if (info.ssi_code == SI_QUEUE) {
      sigqueue(command_, number, {.sival_int = info.ssi_int});
    } else {
      kill(command_, number);
    }
  }

  // The command's wait status, if it has ended. As a container's first process, this one also
  // inherits orphans.
  std::optional<int> ReapChildren() {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == command_) return status;
      witnesses_.Forget(ended);
    }
    return std::nullopt;
  }

  bool CommandIsStopped() const {
    siginfo_t info{};
    return waitid(P_PID, command_, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
  }

  // A shell learns from this process that the job has stopped. The command may handle the signal
  // and go on, or first put its terminal in order.
  void StopIfCommandHas() {
    if (!CommandIsStopped()) return;
    const UniqueFd terminal(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    const pid_t group = getpgid(command_);
    const bool has_terminal = tcgetpgrp(terminal.get()) == group;
    int number = std::exchange(asked_to_stop_, 0);
    // A command that reads Ctrl-Z as a key stops only itself. That is followed only in a shell's
    // foreground job, since elsewhere nobody might continue this process. A held signal may be the
    // one that continues the command.
    if (number == 0 && has_terminal && getpgrp() == getpid() && held_.empty()) number = SIGTSTP;
    if (number == 0) return;
    // The signal waits while it is blocked, and any SIGCONT from here on cancels it.
    kill(getpid(), number);
    if (!CommandIsStopped()) kill(getpid(), SIGCONT);
    SetBlocked(number, false);
    SetBlocked(number, true);
    // The shell gives the terminal back to this process's group, which the command may have left.
    if (has_terminal && tcgetpgrp(terminal.get()) == getpgrp()) tcsetpgrp(terminal.get(), group);
  }

  const pid_t command_;
  const int incoming_;
  SignalWitnesses& witnesses_;
  // In the order of arrival.
  std::deque<HeldSignal> held_;
  // The stop signal that this process has got since it was last continued, or 0.
  int asked_to_stop_ = 0;
};

}  // namespace

absl::StatusOr<int> Supervise(const std::vector<std::string>& command) {
  sigset_t all;
  sigfillset(&all);
  sigset_t inherited_mask;
  pthread_sigmask(SIG_BLOCK, &all, &inherited_mask);
  // While SIGCHLD is ignored, there is no status to wait for.
  const sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL);
  const UniqueFd incoming(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  SignalWitnesses witnesses(all, command);
  std::array<int, 2> gate{};
  const pid_t self = getpid();
  const pid_t child = incoming && pipe2(gate.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) return Unavailable("cannot start a process: ", ErrnoText());
  if (child == 0) {
    // This process cannot forward SIGKILL, so the kernel is asked to kill the command when it dies.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(gate[1]);
    char none = 0;
    if (read(gate[0], &none, 1) != 0 || getppid() != self) raise(SIGKILL);
    signal(SIGCHLD, inherited_action);
    pthread_sigmask(SIG_SETMASK, &inherited_mask, nullptr);
    Become(command);
  }

  SignalRelay relay(child, incoming.get(), witnesses);
  // The child has missed what was sent to the group before the fork. It keeps its signals blocked
  // until the gate closes, so one that it does have merges with the copy.
  relay.PassOnAll();
  for (const int end : gate) close(end);
  const int status = relay.RunUntilExit();
  for (const int number : {SIGTSTP, SIGTTIN, SIGTTOU})
    SetBlocked(number, sigismember(&inherited_mask, number) == 1);
  return status;
}

int EndLike(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int number = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // Our core dump could overwrite the command's.
  signal(number, SIG_DFL);
  raise(number);
  SetBlocked(number, false);
  return 128 + number;  // Reached as PID 1, which its own signal cannot kill.
}

}  // namespace cubind
