#include "client/transport/demotions.h"

#include <optional>

#include "common/base/digest.h"
#include "common/base/files.h"

namespace cubind {
namespace {

constexpr std::chrono::seconds kAfterFailure(1);
constexpr std::chrono::seconds kAfterSilence(60);

// An empty file, made when the daemon was last found silent.
absl::StatusOr<std::string> MarkOf(const Address& address) {
  CUBIND_ASSIGN_OR_RETURN(const std::string folder, PerUserFolder());
  return absl::StrCat(folder, "/silent-", Digest::Of(address.ToString()).Hex().substr(0, 16));
}

// How much is left of a demotion that another process has shared.
std::chrono::nanoseconds SharedTimeLeft(const Address& address) {
  const std::optional<FileStamp> mark = FileStamp::Of(MarkOf(address).value_or(""));
  if (!mark) return {};
  const auto age = std::chrono::system_clock::now().time_since_epoch() -
                   std::chrono::nanoseconds(mark->mtime_ns);
  // The age is negative if the clock has been set back.
  return age.count() < 0 ? std::chrono::nanoseconds() : kAfterSilence - age;
}

}  // namespace

void Demotions::AddFailed(const Address& address) {
  MutexLock lock(mutex_);
  until_[address.ToString()] = Clock::now() + kAfterFailure;
}

void Demotions::AddSilent(const Address& address, bool share) {
  if (share) {
    const absl::StatusOr<std::string> mark = MarkOf(address);
    if (mark.ok()) WriteFileAtomically(*mark, "").IgnoreError();
  }
  MutexLock lock(mutex_);
  until_[address.ToString()] = Clock::now() + kAfterSilence;
}

bool Demotions::Contains(const Address& address) {
  MutexLock lock(mutex_);
  const auto [entry, added] = until_.try_emplace(address.ToString());
  if (added) entry->second = Clock::now() + SharedTimeLeft(address);
  return entry->second > Clock::now();
}

}  // namespace cubind
