#include "common/files/mount_stamp.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <cstring>

#include "common/base/digest.h"

namespace cubind {
namespace {

// From Linux 6.8, statx gives a mount an id that is never used again. Older headers lack both.
constexpr unsigned kUniqueMountId = 0x4000;
constexpr size_t kMountIdOffset = 0x90;

// 0 for a file system whose files can change while their stamps do not, such as FUSE.
uint64_t NameOfMount(const std::string& path, uint64_t mount, uint64_t device) {
  constexpr uint32_t kErofsMagic = 0xE0F5E1E2;
  struct statfs system {};
  const std::string boot = ReadFile("/proc/sys/kernel/random/boot_id").value_or("");
  if (boot.empty() || statfs(path.c_str(), &system) != 0) return 0;
  const auto type = static_cast<uint32_t>(system.f_type);
  if (type != EXT4_SUPER_MAGIC && type != SQUASHFS_MAGIC && type != kErofsMagic &&
      type != OVERLAYFS_SUPER_MAGIC)
    return 0;
  return Digest::Of(absl::StrCat(boot, mount, " ", device)).Start<uint64_t>();
}

}  // namespace

FileStamp StampWithMount(const std::string& path, FileStamp stamp) {
  struct statx status {};
  if (stamp.ctime_ns % 1'000'000'000 != 0 ||
      statx(AT_FDCWD, path.c_str(), 0, STATX_INO | kUniqueMountId, &status) != 0 ||
      (status.stx_mask & kUniqueMountId) == 0 || status.stx_ino != stamp.inode ||
      makedev(status.stx_dev_major, status.stx_dev_minor) != stamp.device) {
    return stamp;
  }
  uint64_t mount = 0;
  std::memcpy(&mount, reinterpret_cast<const char*>(&status) + kMountIdOffset, sizeof mount);

  struct Known {
    uint64_t mount, device, name;
  };
  thread_local Known last{};
  if (last.mount != mount || last.device != stamp.device) {
    last = {mount, stamp.device, NameOfMount(path, mount, stamp.device)};
  }
  if (last.name != 0) {
    stamp.device = last.name;
    ++stamp.ctime_ns;
  }
  return stamp;
}

}  // namespace cubind
