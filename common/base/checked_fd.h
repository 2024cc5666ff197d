#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "common/base/unique_fd.h"

namespace cubind {

// Owns a descriptor that stays open inside another's program. That program may close descriptors
// that it does not know, and then open a file of its own under the same number. So each use first
// checks that the number still names the same inode. This suits sockets, pipes and files, but not
// eventfd or epoll descriptors, which all share one inode.
class CheckedFd {
 public:
  CheckedFd() = default;
  // Takes a descriptor that was just opened. A negative one means none, and leaves errno as it is.
  explicit CheckedFd(int fd) : fd_(fd) {
    // If the program has closed a standard stream, its prints must not reach this descriptor.
    if (fd >= 0 && fd <= STDERR_FILENO) {
      fd_ = fcntl(UniqueFd(fd).get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    }
    if (fd_ >= 0) inode_ = InodeOf(fd_);
  }
  CheckedFd(CheckedFd&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), inode_(std::exchange(other.inode_, {})) {}
  CheckedFd& operator=(CheckedFd&& other) noexcept {
    CheckedFd taken(std::move(other));
    std::swap(fd_, taken.fd_);
    std::swap(inode_, taken.inode_);
    return *this;
  }
  ~CheckedFd() {
    if (const int fd = get(); fd >= 0) close(fd);
  }

  // Negative if there is none, or the program has closed it. Do not keep the result across a wait.
  // Async-signal-safe.
  int get() const { return fd_ >= 0 && InodeOf(fd_) == inode_ ? fd_ : -1; }
  explicit operator bool() const { return get() >= 0; }

 private:
  using Inode = std::pair<dev_t, ino_t>;

  static Inode InodeOf(int fd) {
    struct stat status {};
    return fstat(fd, &status) == 0 ? Inode(status.st_dev, status.st_ino) : Inode();
  }

  int fd_ = -1;
  Inode inode_;
};

}  // namespace cubind
