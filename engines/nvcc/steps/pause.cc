#include "engines/nvcc/steps/pause.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#include "engines/nvcc/steps/io.h"

namespace cubind::engines::nvcc {
namespace {

constexpr int kMostOpenFiles = 1024;

// gcc leaves a header open after __has_include, and reads it if it is included later. A child
// shares that file's offset with the paused process and with every later child.
std::vector<std::pair<int, off_t>> OffsetsOfOpenFiles() {
  std::vector<std::pair<int, off_t>> offsets;
  for (int fd = STDERR_FILENO + 1; fd < kMostOpenFiles; ++fd) {
    const off_t offset = lseek(fd, 0, SEEK_CUR);
    if (offset >= 0) offsets.emplace_back(fd, offset);
  }
  if (!offsets.empty() && offsets.back().first >= kMostOpenFiles / 2) Pause::GiveUp();
  return offsets;
}

bool AwaitRequest(int socket) {
  pollfd readable{socket, POLLIN, 0};
  return TEMP_FAILURE_RETRY(poll(&readable, 1, std::chrono::milliseconds(kLongestPause).count())) >
         0;
}

uint64_t PeakMemory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) * 1024;
}

}  // namespace

Pause::Pause(const StepOrder& order, UniqueFd requests)
    : order_(order), requests_(std::move(requests)) {
  if (!prefix_messages_.Capture()) GiveUp();
  // Registered before the compiler's own handlers, so it runs after them. Reporting from here
  // spares the waiting step the time that the kernel takes to free the child's memory.
  on_exit(
      [](int code, void* self) {
        const UniqueFd& result = static_cast<Pause*>(self)->result_;
        if (result && std::fflush(nullptr) == 0) SendPacket(result.get(), StepResult{code & 0xff});
      },
      this);
}

UniqueFd Pause::Serve() {
  const auto offsets = OffsetsOfOpenFiles();
  SendPacket(kStepSocket, StepNotice{.type = StepNotice::Type::kPaused,
                                     .pid = ThreadId(),  // A front end's getpid gives its seed.
                                     .id = order_.id,
                                     .bytes = PeakMemory()});
  ResumeRequest request{};
  for (PassedFds fds;
       AwaitRequest(requests_.get()) && ReceivePacket(requests_.get(), request, fds);) {
    auto& [result, input, out, err] = fds;
    const pid_t child = fork();
    if (child == 0) {
      requests_.Close();
      const Messages messages(std::move(out), std::move(err));
      if (!prefix_messages_.CopyTo(messages.out(), messages.err()) || !messages.Capture()) GiveUp();
      for (const auto& [fd, offset] : offsets) lseek(fd, offset, SEEK_SET);
      result_ = std::move(result);
      return std::move(input);
    }
    fds = {};
    if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  }
  _exit(EXIT_SUCCESS);
}

void Pause::GiveUp() { _exit(EXIT_FAILURE); }

}  // namespace cubind::engines::nvcc
