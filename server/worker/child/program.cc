#include "server/worker/child/program.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "common/base/files.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/base/unique_fd.h"
#include "common/plan/outputs.h"

namespace cubind {
namespace {

void EmptyWorkingFolder() {
  std::error_code error;
  for (std::filesystem::directory_iterator next(".", error);
       !error && next != std::filesystem::directory_iterator(); next.increment(error)) {
    std::error_code ignored;
    std::filesystem::remove_all(next->path(), ignored);
  }
}

absl::Status WriteInput(const v1::Header& input) {
  const UniqueFd fd(open(input.name().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (fd && WriteAll(fd.get(), input.content())) return absl::OkStatus();
  return Unavailable("cannot write to the scratch folder: ", ErrnoText());
}

std::string Captured(const UniqueFd& stream) {
  std::string text(std::max<off_t>(lseek(stream.get(), 0, SEEK_END), 0), '\0');
  text.resize(std::max<ssize_t>(pread(stream.get(), text.data(), text.size(), 0), 0));
  return text;
}

bool AnyChildRuns() {
  pid_t reaped = 0;
  while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
  }
  return reaped == 0;
}

}  // namespace

absl::StatusOr<internal::JobResult> RunProgram(const std::string& program,
                                               const internal::Job& job) {
  const absl::Cleanup empty = EmptyWorkingFolder;
  for (const v1::Header& input : job.inputs()) CUBIND_RETURN_IF_ERROR(WriteInput(input));
  const UniqueFd output(memfd_create("stdout", MFD_CLOEXEC));
  const UniqueFd errors(memfd_create("stderr", MFD_CLOEXEC));
  Command command{.arguments = {program},
                  .environment = {job.environment().begin(), job.environment().end()},
                  .descriptors = {{output.get(), STDOUT_FILENO}, {errors.get(), STDERR_FILENO}},
                  .own_process_group = false};
  command.arguments.insert(command.arguments.end(), job.arguments().begin(), job.arguments().end());
  CUBIND_ASSIGN_OR_RETURN(const pid_t pid, Spawn(command));
  const int status = WaitForExit(pid);
  if (WIFSIGNALED(status)) {
    return CompilerCrashed(Quoted(program), " ended with signal ", WTERMSIG(status));
  }

  internal::JobResult result;
  result.set_spent(AnyChildRuns());
  v1::Entry& entry = *result.mutable_entry();
  entry.set_exit_code(WEXITSTATUS(status));
  entry.set_failed(status != 0);
  entry.set_standard_output(Captured(output));
  entry.set_log(Captured(errors));
  if (entry.failed()) return result;
  for (const std::string& name : job.outputs()) {
    CUBIND_ASSIGN_OR_RETURN(std::string content, ReadFile(name));
    SetOutput(entry, name, std::move(content));
  }
  return result;
}

}  // namespace cubind
