#include "engines/nvcc/steps/io.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace cubind::engines::nvcc {

UniqueFd MemoryFile(std::string_view content) {
  UniqueFd file(memfd_create("step", MFD_CLOEXEC));
  return WriteAll(file.get(), content) ? std::move(file) : UniqueFd();
}

bool WriteAll(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, text.data(), text.size()));
    if (count <= 0) return false;
    text.remove_prefix(count);
  }
  return true;
}

std::optional<std::string> ReadAll(int fd) {
  const off_t size = FileSize(fd);
  if (size < 0) return std::nullopt;
  std::string text(size, '\0');
  if (pread(fd, text.data(), size, 0) != size) return std::nullopt;
  return text;
}

bool CopyFile(int from, int to, off_t bytes) {
  if (bytes < 0) bytes = FileSize(from);
  char buffer[1 << 16];
  for (off_t done = 0; done < bytes;) {
    const ssize_t count = pread(from, buffer, std::min<off_t>(sizeof buffer, bytes - done), done);
    if (count <= 0 || !WriteAll(to, std::string_view(buffer, count))) return false;
    done += count;
  }
  return bytes >= 0;
}

off_t FileSize(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 ? status.st_size : -1;
}

bool SameFile(int a, int b) {
  struct stat first {};
  struct stat second {};
  return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

std::optional<std::string> ReadPath(const std::string& path) {
  return ReadAll(UniqueFd(CUBIND_NEXT(open)(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

bool WritePath(const std::string& path, std::string_view text) {
  const UniqueFd file(
      CUBIND_NEXT(open)(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  return file && WriteAll(file.get(), text);
}

Messages::Messages()
    : out_(MemoryFile()),
      err_(SameFile(STDOUT_FILENO, STDERR_FILENO) ? UniqueFd(fcntl(out(), F_DUPFD_CLOEXEC, 0))
                                                  : MemoryFile()) {}

bool Messages::Capture() const {
  return dup2(out(), STDOUT_FILENO) >= 0 && dup2(err(), STDERR_FILENO) >= 0;
}

bool Messages::CopyTo(int out, int err) const {
  return CopyFile(out_.get(), out) &&
         (SameFile(out_.get(), err_.get()) || CopyFile(err_.get(), err));
}

pid_t Messages::Run(const std::string& line) const {
  const pid_t child = fork();
  if (child != 0) return child;
  const int status = Capture() ? CUBIND_NEXT(system)(line.c_str()) : -1;
  // A death by a signal is reported as the shell reports it.
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

int Messages::RunAndWait(const std::string& line) const {
  const pid_t child = Run(line);
  int status = -1;
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return status;
}

}  // namespace cubind::engines::nvcc
