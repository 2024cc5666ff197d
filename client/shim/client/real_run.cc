#include "client/shim/client/real_run.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "client/shim/variables.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/unique_fd.h"
#include "common/cuda/image/formats.h"

namespace cubind::shim {
namespace {

// A device or a pipe keeps nothing that could be cut, and may not be read or written twice.
bool IsRegularFile(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

// Nothing marks the end of a depfile or of PTX. But this needs no more room than the real program's
// file did, so it fails if that one did not fit.
absl::Status Overwrite(const OutputFile& file) {
  UniqueFd fd(open(file.path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  // A file that cannot be opened has not been written by the real program either.
  if (!fd || (WriteAll(fd.get(), file.content) && close(fd.Release()) == 0))
    return absl::OkStatus();
  absl::Status failure = CannotWrite(file.path);
  unlink(file.path.c_str());
  return failure;
}

}  // namespace

std::optional<int> AwaitRealProgram() {
  // The socket closes when the program dies, and the call is then still counted.
  prctl(PR_SET_PDEATHSIG, 0);
  std::signal(SIGPIPE, SIG_IGN);
  unsigned char code = 0;
  if (send(kExitCodeFd, "run", 3, 0) < 0 || TEMP_FAILURE_RETRY(recv(kExitCodeFd, &code, 1, 0)) != 1)
    return std::nullopt;
  return code;
}

absl::Status CheckRealOutputs(const ProgramCall& call, const std::vector<OutputFile>& unwritten) {
  for (const OutputFile& file : unwritten) {
    if (IsRegularFile(file.path)) CUBIND_RETURN_IF_ERROR(Overwrite(file));
  }
  if (!IsRegularFile(call.output)) return absl::OkStatus();
  const absl::StatusOr<std::string> output = ReadFile(call.output);
  if (!output.ok() || (!output->empty() && !IsCutImage(*output))) return absl::OkStatus();
  unlink(call.output.c_str());
  return Unavailable("only a part of ", Quoted(call.output),
                     " was written; make room on its disk and in the temporary folder");
}

}  // namespace cubind::shim
