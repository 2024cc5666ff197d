#include "client/cli/signal_witness.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/process.h"

namespace cubind {
namespace {

struct SignalReport {
  pid_t witness;
  int number;
};

// `pkill cubin` and `pkill -f "cubin run"` miss the command, so they must miss the witnesses too.
void TakeCommandLineOf(const std::vector<std::string>& command) {
  prctl(PR_SET_NAME, "signal-witness");
  const size_t room = ReadFile("/proc/self/cmdline").value_or("").size();
  // This is argv[0], and the other arguments follow it in memory.
  std::memset(program_invocation_name, 0, room);
  absl::StrJoin(command, " ").copy(program_invocation_name, room);
}

pid_t StartWitness(const sigset_t& signals, const std::vector<std::string>& command, int reports) {
  const pid_t parent = getpid();
  if (const pid_t child = fork(); child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(0);
  TakeCommandLineOf(command);
  while (true) {
    const SignalReport report{getpid(), sigwaitinfo(&signals, nullptr)};
    if (report.number > 0)
      WriteAll(reports, {reinterpret_cast<const char*>(&report), sizeof report});
  }
}

}  // namespace

SignalWitnesses::SignalWitnesses(const sigset_t& signals, const std::vector<std::string>& command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return;
  reports_ = UniqueFd(ends[0]);
  writer_ = UniqueFd(ends[1]);
  in_group_.pid = StartWitness(signals, command, writer_.get());
  outside_group_.pid = StartWitness(signals, command, writer_.get());
  if (outside_group_.pid > 0) setpgid(outside_group_.pid, outside_group_.pid);
}

SignalWitnesses::~SignalWitnesses() {
  std::vector<pid_t> pids = {in_group_.pid, outside_group_.pid};
  std::erase(pids, -1);
  for (const pid_t pid : pids) kill(pid, SIGKILL);
  for (const pid_t pid : pids) WaitForExit(pid);
}

void SignalWitnesses::TakeReports() {
  for (SignalReport report{}; read(reports_.get(), &report, sizeof report) == sizeof report;) {
    Witness& witness = report.witness == in_group_.pid ? in_group_ : outside_group_;
    witness.last_report.at(report.number) = Clock::now();
  }
}

bool SignalWitnesses::Reached(pid_t process, int number, Clock::time_point since) const {
  return outside_group_.last_report.at(number) > since ||
         (in_group_.last_report.at(number) > since && getpgid(process) == getpgrp());
}

void SignalWitnesses::Forget(pid_t child) {
  for (Witness* witness : {&in_group_, &outside_group_}) {
    if (witness->pid == child) witness->pid = -1;
  }
}

}  // namespace cubind
