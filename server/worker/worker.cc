#include "server/worker/worker.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "common/paths.h"
#include "common/process.h"
#include "common/text.h"

namespace cubind {

bool IsPackingProgram(const std::string& packer) { return BaseNameOf(packer) == "fatbinary"; }

absl::StatusOr<std::unique_ptr<Worker>> Worker::Start(const WorkerOptions& options,
                                                      const ToolkitFiles& files) {
  std::array<int, 2> sockets = {-1, -1};
  std::array<int, 2> lifeline = {-1, -1};
  const bool made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0 &&
                    pipe2(lifeline.data(), O_CLOEXEC) == 0;
  UniqueFd our_socket(sockets[0]);
  UniqueFd our_lifeline(lifeline[1]);
  const UniqueFd their_socket(sockets[1]);
  const UniqueFd their_lifeline(lifeline[0]);
  if (!made) return Unavailable("cannot start a worker: ", ErrnoText());

  // NVRTC reads variables such as NVRTC_APPEND_FLAGS, and none of them is in the Key.
  Command command{
      .arguments = {options.program, files.nvrtc, files.builtins, files.nvjitlink, files.packer},
      .environment = {"TZ=UTC0", "CUDA_CACHE_DISABLE=1"},
      .descriptors = {{their_socket.get(), kWorkerPipeFd},
                      {their_lifeline.get(), kWorkerLifelineFd},
                      {STDERR_FILENO, STDERR_FILENO}}};
  if (const std::string path = GetEnv("LD_LIBRARY_PATH"); !path.empty()) {
    command.environment.push_back("LD_LIBRARY_PATH=" + path);
  }
  CUBIND_ASSIGN_OR_RETURN(const pid_t pid, Spawn(command));
  return std::unique_ptr<Worker>(
      new Worker(options, files, pid, std::move(our_socket), std::move(our_lifeline)));
}

Worker::Worker(WorkerOptions options, ToolkitFiles files, pid_t pid, UniqueFd socket,
               UniqueFd lifeline)
    : options_(std::move(options)),
      files_(std::move(files)),
      pid_(pid),
      oom_kills_at_start_(resources_.OomKills()),
      pipe_(std::move(socket)),
      lifeline_(std::move(lifeline)) {}

Worker::~Worker() { End(absl::OkStatus()).IgnoreError(); }

absl::StatusOr<v1::Hello> Worker::AwaitHello(const Tick& tick) {
  if (hello_) return *hello_;
  v1::FromWorker message;
  if (const absl::Status status = pipe_.Receive(message, tick); !status.ok()) return End(status);
  if (!message.hello().problem().empty()) return End(Unavailable(message.hello().problem()));
  hello_ = message.hello();
  return *hello_;
}

absl::StatusOr<v1::JobResult> Worker::Run(const v1::Job& job, const FileServer& files,
                                          const Tick& tick) {
  // A process that runs NVRTC can start no program.
  if (job.has_pack() && IsPackingProgram(files_.packer) && !files_.nvrtc.empty()) {
    CUBIND_ASSIGN_OR_RETURN(const auto packer, Start(options_, {.packer = files_.packer}));
    return packer->Run(job, files, tick);
  }
  const auto deadline = std::chrono::steady_clock::now() + options_.job_timeout;
  peak_memory_ = 0;
  const Tick watch = [&]() -> absl::Status {
    peak_memory_ = std::max(peak_memory_, resources_.PrivateMemory(pid_));
    if (peak_memory_ > options_.memory_limit) {
      return OutOfMemory("the compiler passed its memory limit of ",
                         HumanBytes(options_.memory_limit),
                         "; the daemon's --worker-memory raises it");
    }
    if (std::chrono::steady_clock::now() > deadline) {
      return Timeout("the compile passed its time limit of ",
                     std::chrono::duration<double>(options_.job_timeout).count(),
                     " s; the daemon's --compile-timeout raises it");
    }
    return tick();
  };
  CUBIND_RETURN_IF_ERROR(AwaitHello(watch).status());
  absl::StatusOr<v1::JobResult> result = Converse(job, files, watch);
  if (!result.ok()) return End(result.status());
  switch (result->fault()) {
    case v1::JobResult::FAULT_MEMORY:
      return End(OutOfMemory("the compiler ran out of memory; give the daemon more"));
    case v1::JobResult::FAULT_INTERNAL:
      End(absl::OkStatus()).IgnoreError();
      return CompilerCrashed("the compiler failed: ", result->entry().log());
    default:
      return result;
  }
}

absl::StatusOr<v1::JobResult> Worker::Converse(const v1::Job& job, const FileServer& files,
                                               const Tick& tick) {
  CUBIND_RETURN_IF_ERROR(pipe_.Send(job, tick));
  auto last_tick = std::chrono::steady_clock::now();
  while (true) {
    v1::FromWorker message;
    CUBIND_RETURN_IF_ERROR(pipe_.Receive(message, tick));
    if (message.has_result()) return std::move(*message.mutable_result());
    CUBIND_ASSIGN_OR_RETURN(const v1::ServedFile file, files(message.ask()));
    CUBIND_RETURN_IF_ERROR(pipe_.Send(file, tick));
    // A worker that asks without pause never lets the pipe tick.
    if (const auto now = std::chrono::steady_clock::now(); now - last_tick > kTickInterval) {
      last_tick = now;
      CUBIND_RETURN_IF_ERROR(tick());
    }
  }
}

bool Worker::Usable() {
  if (!ended_ && waitpid(pid_, nullptr, WNOHANG) != 0) ended_ = true;
  return !ended_;
}

absl::Status Worker::End(const absl::Status& cause) {
  if (ended_) return cause;
  ended_ = true;
  // A process that is already dying keeps the signal that it died of.
  kill(-pid_, SIGKILL);
  const int status = WaitForExit(pid_);
  if (!absl::IsInternal(cause)) return cause;
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL &&
      resources_.OomKills() > oom_kills_at_start_) {
    return OutOfMemory("the kernel killed the compiler for lack of memory; give the daemon more");
  }
  return CompilerCrashed(
      "the compiler ended ",
      WIFSIGNALED(status)
          ? absl::StrCat("with signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")")
          : absl::StrCat("with exit status ", WEXITSTATUS(status)),
      "; if that happens again with this source, simplify it or try another toolkit");
}

}  // namespace cubind
