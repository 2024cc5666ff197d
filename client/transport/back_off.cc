// The state is one file in the user's runtime folder, the mark. Its mtime is when the daemon may be
// probed, and its size is the pause in seconds. It holds no data, so it works on a full disk too.
#include "client/transport/back_off.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/base/checked_fd.h"
#include "common/base/digest.h"
#include "common/base/files.h"

namespace cubind {
namespace {

using WallClock = std::chrono::system_clock;

constexpr std::chrono::seconds kFirstPause(1);
constexpr std::chrono::seconds kLongestPause(16);
// A mark that nobody has probed for this long is of a job that has ended.
constexpr std::chrono::minutes kForgottenAfter(10);

std::chrono::nanoseconds TimeUntilProbe(const FileStamp& mark) {
  return std::chrono::nanoseconds(mark.mtime_ns) - WallClock::now().time_since_epoch();
}

void DelayProbe(const CheckedFd& mark, std::chrono::milliseconds delay) {
  const std::chrono::nanoseconds time = WallClock::now().time_since_epoch() + delay;
  constexpr std::chrono::seconds kSecond(1);
  const timespec when = {.tv_sec = time / kSecond, .tv_nsec = (time % kSecond).count()};
  futimens(mark.get(), std::array{when, when}.data());
}

}  // namespace

std::string BackOff::MarkPath() const {
  const absl::StatusOr<std::string> folder = PerUserFolder();
  if (!folder.ok()) return "";
  Hasher name;
  for (const Address& address : addresses_) name.Add(address.ToString());
  return absl::StrCat(*folder, "/back-off-", name.Finish().Hex().substr(0, 16), "-",
                      silence_limit_.count());
}

bool BackOff::IsOn() const {
  const std::optional<FileStamp> mark = FileStamp::Of(MarkPath());
  return mark && TimeUntilProbe(*mark) > -kForgottenAfter;
}

bool BackOff::TryBegin() {
  const std::string path = MarkPath();
  const std::optional<FileStamp> seen = FileStamp::Of(path);
  if (!seen) return true;
  const std::chrono::nanoseconds left = TimeUntilProbe(*seen);
  if (left < -kForgottenAfter) {
    unlink(path.c_str());
    return true;
  }
  // If the prober dies, another process takes over after this time.
  const std::chrono::milliseconds lease = silence_limit_ + kFirstPause;
  // A longer time means that the clock has been set back.
  if (left.count() > 0 && left <= lease + kLongestPause) return false;

  const CheckedFd mark(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!mark) return true;
  if (flock(mark.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  // Closing is not enough: a child forked meanwhile would keep the lock.
  const absl::Cleanup unlock = [&] { flock(mark.get(), LOCK_UN); };
  if (const std::optional<FileStamp> now = FileStamp::Of(path); now != seen) return !now;
  DelayProbe(mark, lease);
  probing_ = true;
  return true;
}

void BackOff::OnAnswer() {
  if (std::exchange(probing_, false)) unlink(MarkPath().c_str());
}

void BackOff::OnSilence() {
  const std::string path = MarkPath();
  const std::chrono::seconds last(FileStamp::Of(path).value_or(FileStamp()).size);
  // Of the calls that were waiting at the same time, only the first starts the back-off.
  const int only_first = std::exchange(probing_, false) ? 0 : O_EXCL;
  const CheckedFd mark(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | only_first, 0600));
  if (!mark) return;
  const std::chrono::seconds pause = std::clamp(2 * last, kFirstPause, kLongestPause);
  // A size past `ulimit -f` would end the program with SIGXFSZ.
  rlimit largest{};
  getrlimit(RLIMIT_FSIZE, &largest);
  const rlim_t size = std::min<rlim_t>(pause.count(), largest.rlim_cur);
  [[maybe_unused]] const int failed = ftruncate(mark.get(), static_cast<off_t>(size));
  DelayProbe(mark, pause);
}

}  // namespace cubind
