#include "common/files/mapped_writes.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <cerrno>

#include "common/base/unique_fd.h"

namespace cubind {

bool MakeMappedWritesShow(const std::string& path) {
  constexpr uint32_t kFuseMagic = 0x65735546;
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct statfs system {};
  if (!file || fstatfs(file.get(), &system) != 0) return false;
  switch (static_cast<uint32_t>(system.f_type)) {
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
    case HUGETLBFS_MAGIC:
      return false;
    case OVERLAYFS_SUPER_MAGIC:
    case kFuseMagic:
      // These pass only a whole sync on to the file underneath. It costs nothing for a file of a
      // container's image. A file system that cannot be written has no sync.
      return fdatasync(file.get()) == 0 || errno == EINVAL || errno == EROFS;
    default:
      // Unlike fdatasync, this neither waits for the disk nor flushes its cache.
      return sync_file_range(file.get(), 0, 0,
                             SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) == 0;
  }
}

}  // namespace cubind
