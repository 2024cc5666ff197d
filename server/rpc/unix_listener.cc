#include "server/rpc/unix_listener.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/file.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "common/base/files.h"
#include "common/base/net/address.h"
#include "common/base/paths.h"
#include "common/base/text.h"

namespace cubind {
namespace {

std::string LockPathOf(const std::string& path) { return path + ".lock"; }

absl::Status CannotListen(const std::string& path) {
  const std::string cause = ErrnoText();
  return Unavailable("cannot listen on ", Quoted(path), ": ", cause);
}

bool IsStillAt(const UniqueFd& fd, const std::string& path) {
  struct stat opened {};
  const std::optional<FileStamp> named = FileStamp::Of(path);
  return fstat(fd.get(), &opened) == 0 && named && named->inode == opened.st_ino;
}

}  // namespace

absl::StatusOr<std::unique_ptr<UnixListener>> UnixListener::Claim(const std::string& path) {
  std::error_code ignored;
  std::filesystem::create_directories(std::string(FolderOf(path)), ignored);
  while (true) {
    UniqueFd lock(open(LockPathOf(path).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!lock) return CannotListen(path);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK) return nullptr;
      return CannotListen(path);
    }
    // The previous daemon removes the lock file as it exits, so this may be a lock on a deleted
    // file.
    if (IsStillAt(lock, LockPathOf(path))) {
      return std::unique_ptr<UnixListener>(new UnixListener(path, std::move(lock)));
    }
  }
}

UnixListener::~UnixListener() {
  // If the lock file was deleted, the path may be another daemon's by now.
  if (!IsStillAt(lock_, LockPathOf(path_))) return;
  if (thread_.joinable()) unlink(path_.c_str());
  unlink(LockPathOf(path_).c_str());
}

absl::Status UnixListener::Listen(mode_t mode, std::function<void(UniqueFd)> take) {
  if (const std::optional<FileStamp> old = FileStamp::Of(path_)) {
    if (!S_ISSOCK(old->mode) || SocketAnswers(path_)) {
      return InvalidRequest("cannot listen on ", Quoted(path_), ": ",
                            S_ISSOCK(old->mode) ? "another program does" : "it is not a socket",
                            "; choose another path");
    }
    unlink(path_.c_str());
  }
  socket_ = UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  stop_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  if (!socket_ || !stop_ ||
      bind(socket_.get(), UnixSocketName(path_).get(), UnixSocketName::kSize) != 0 ||
      chmod(path_.c_str(), mode) != 0 || listen(socket_.get(), SOMAXCONN) != 0) {
    return CannotListen(path_);
  }
  thread_ = std::jthread([this, take = std::move(take)](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { eventfd_write(stop_.get(), 1); });
    Accept(take);
  });
  return absl::OkStatus();
}

void UnixListener::Accept(const std::function<void(UniqueFd)>& take) {
  std::array<pollfd, 2> waits = {{{stop_.get(), POLLIN, 0}, {socket_.get(), POLLIN, 0}}};
  while (poll(waits.data(), waits.size(), -1) < 0 || waits[0].revents == 0) {
    UniqueFd connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connection) {
      take(std::move(connection));
    } else if (errno != EAGAIN) {
      // Out of descriptors. The connection waits in the backlog until one is free.
      poll(waits.data(), 1, 20);
    }
  }
}

bool SocketAnswers(const std::string& path) {
  const UniqueFd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(probe.get(), UnixSocketName(path).get(), UnixSocketName::kSize) == 0 ||
         errno == EAGAIN;
}

}  // namespace cubind
