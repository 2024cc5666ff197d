#include "client/cli/supervise.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "client/cli/report.h"
#include "common/base/text.h"

namespace cubind {
namespace {

// Job control is left out, since a shell stops and continues the whole process group.
sigset_t AwaitedSignals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int number : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}) sigdelset(&signals, number);
  return signals;
}

// Whether to forward a signal. The command already has those that it or the terminal sent to the
// process group.
bool CommandLacks(const siginfo_t& info, pid_t command) {
  return info.si_code == SI_KERNEL ? info.si_signo == SIGHUP || info.si_signo == SIGALRM
                                   : info.si_pid != command;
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

}  // namespace

absl::StatusOr<int> Supervise(const std::vector<std::string>& command) {
  const sigset_t awaited = AwaitedSignals();
  sigset_t inherited_mask;
  pthread_sigmask(SIG_BLOCK, &awaited, &inherited_mask);
  // While SIGCHLD is ignored, there is no status to wait for.
  const sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL);
  const pid_t self = getpid();
  const pid_t child = fork();
  if (child < 0) return Unavailable("cannot start a process: ", ErrnoText());
  if (child == 0) {
    // This process cannot forward SIGKILL, so the kernel is asked to kill the command when it dies.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != self) raise(SIGKILL);
    signal(SIGCHLD, inherited_action);
    pthread_sigmask(SIG_SETMASK, &inherited_mask, nullptr);
    Become(command);
  }

  while (true) {
    siginfo_t info{};
    if (sigwaitinfo(&awaited, &info) < 0) continue;
    if (info.si_signo != SIGCHLD && CommandLacks(info, child)) kill(child, info.si_signo);
    // As a container's first process, this one also inherits orphans.
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) return status;
    }
  }
}

int EndLike(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int number = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // Our core dump could overwrite the command's.
  signal(number, SIG_DFL);
  raise(number);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  return 128 + number;  // Reached as PID 1, which its own signal cannot kill.
}

}  // namespace cubind
