#include "server/worker/scratch_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/base/process.h"
#include "common/base/text.h"
#include "common/cuda/discovery.h"

namespace cubind {
namespace {

UniqueFd LockFolder(const std::string& path) {
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return fd && flock(fd.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(fd) : UniqueFd();
}

}  // namespace

absl::StatusOr<std::unique_ptr<ScratchFolder>> ScratchFolder::Make() {
  std::string path = TemporaryFolder() + "/cubind-scratch-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    const std::string cause = ErrnoText();
    return Unavailable("cannot make the folder ", Quoted(path), ": ", cause, "; set TMPDIR");
  }
  return std::unique_ptr<ScratchFolder>(new ScratchFolder(path, LockFolder(path)));
}

void ScratchFolder::RemoveAbandoned() {
  // A folder that has just been made may not be locked yet.
  constexpr time_t kLeastAgeSeconds = 60;
  for (const std::string& path : Glob(TemporaryFolder(), "cubind-scratch-??????")) {
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0 || status.st_uid != geteuid() ||
        status.st_mtime + kLeastAgeSeconds > time(nullptr)) {
      continue;
    }
    if (UniqueFd lock = LockFolder(path)) const ScratchFolder removed(path, std::move(lock));
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace cubind
