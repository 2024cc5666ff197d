#include "common/files/digest_memo.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <array>
#include <cstring>

#include "common/base/net/address.h"

namespace cubind {
namespace {

// A slot is a digest, and then the hash of its key and that digest.
constexpr size_t kSlotBytes = 2 * Digest::kSize;

off_t SlotOf(const Digest& key) {
  uint16_t slot = 0;
  std::memcpy(&slot, key.view().data(), sizeof slot);
  return static_cast<off_t>(slot * kSlotBytes);
}

Digest SlotCheck(const Digest& key, absl::string_view digest) {
  return Hasher().Add(key.view()).Add(digest).Finish();
}

}  // namespace

std::string DigestMemo::UsualPath() {
  const absl::StatusOr<std::string> folder = PerUserFolder();
  return folder.ok() ? *folder + "/digests-1" : "";
}

std::optional<Digest> DigestMemo::KeyOf(const FileStamp& stamp) {
  // In a SquashFS image, or wherever timestamps are made up, two files can have one stamp.
  if (path_.empty() || stamp.ctime_ns % 1'000'000'000 == 0) return std::nullopt;
  if (!file_) file_.emplace(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  const std::array<uint64_t, 5> fields = {stamp.device, stamp.inode, stamp.size,
                                          static_cast<uint64_t>(stamp.mtime_ns),
                                          static_cast<uint64_t>(stamp.ctime_ns)};
  return Digest::Of({reinterpret_cast<const char*>(fields.data()), sizeof fields});
}

std::optional<Digest> DigestMemo::Find(const FileStamp& stamp) {
  const std::optional<Digest> key = KeyOf(stamp);
  std::array<char, kSlotBytes> slot{};
  if (!key || pread(file_->get(), slot.data(), slot.size(), SlotOf(*key)) != kSlotBytes) {
    return std::nullopt;
  }
  const absl::string_view digest(slot.data(), Digest::kSize);
  const absl::string_view check(slot.data() + Digest::kSize, Digest::kSize);
  return SlotCheck(*key, digest).view() == check ? Digest::FromBytes(digest) : std::nullopt;
}

void DigestMemo::Add(const FileStamp& stamp, const Digest& digest) {
  const std::optional<Digest> key = KeyOf(stamp);
  // Writing past `ulimit -f` would end the program with a signal.
  rlimit most{};
  if (!key || getrlimit(RLIMIT_FSIZE, &most) != 0 || most.rlim_cur < SlotOf(*key) + kSlotBytes)
    return;
  const std::string slot = digest.bytes() + SlotCheck(*key, digest.view()).bytes();
  [[maybe_unused]] const ssize_t written =
      pwrite(file_->get(), slot.data(), slot.size(), SlotOf(*key));
}

}  // namespace cubind
