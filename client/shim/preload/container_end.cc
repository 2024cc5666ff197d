#include "client/shim/preload/container_end.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "client/open_core.h"

namespace cubind::shim {
namespace {

// Whether a file in a process's folder of /proc has this text.
bool ProcessFileHas(pid_t pid, const char* name, const char* text) {
  char block[4096];
  snprintf(block, sizeof block, "/proc/%d/%s", pid, name);
  const int file = open(block, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const size_t size = strlen(text);
  bool has = false;
  // Each block begins with the end of the last, so that none cuts the text in two.
  memset(block, 0, size);
  for (ssize_t got = 0; !has && (got = read(file, block + size, sizeof block - size)) > 0;) {
    has = memmem(block, size + got, text, size) != nullptr;
    memmove(block, block + got, size);
  }
  close(file);
  return has;
}

bool IsAnotherUsers(pid_t pid) {
  char own[32];
  snprintf(own, sizeof own, "\nUid:\t%u\t", getuid());
  return !ProcessFileHas(pid, "status", own) && ProcessFileHas(pid, "status", "\nUid:");
}

}  // namespace

Flush FlushAtExit() {
  const bool may_share =
      getenv("CUBIND_SHARED_CACHE") != nullptr || getenv("CUBIND_CONFIG") != nullptr;
  if (!may_share || getenv("CUBIND_ADDRESS") != nullptr ||
      strncmp(program_invocation_short_name, "cubin", strlen("cubin")) == 0) {
    return Flush::kNever;
  }
  if (getpid() == 1) return Flush::kAloud;
  const pid_t parent = getppid();
  if (parent == 0) return Flush::kIfOlderThanDaemon;
  const int error = errno;
  const bool is_outermost =
      IsAnotherUsers(parent) || (parent == 1 && !ProcessFileHas(1, "maps", "libcubind-shim.so"));
  errno = error;
  return is_outermost ? Flush::kQuietly : Flush::kNever;
}

void AwaitSharedWrites(Flush flush) {
  if (flush == Flush::kNever) return;
  char cubin[PATH_MAX];
  PathBesideLibrary("../bin/cubin", cubin, sizeof cubin);
  const char* flag = flush == Flush::kIfOlderThanDaemon ? "--if-parent-is-older" : nullptr;
  // The program must not hear of this child.
  signal(SIGCHLD, SIG_DFL);
  // Unlike fork, this runs no handler of the program's, and copies no memory.
  // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  const pid_t child = vfork();
  if (child == 0) {
    if (flush != Flush::kAloud) dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    execl(cubin, "cubin", "flush", flag, nullptr);
    _exit(0);
  }
  // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
}

}  // namespace cubind::shim
