#include "client/cli/progress_display.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "client/cli/report.h"
#include "common/base/process.h"

namespace cubind {
namespace {

std::string ProgressText(const WarmProgress& progress) {
  const WarmCounts& counts = progress.counts;
  std::string text = absl::StrFormat("%d/%d: %d compiled, %d hits, %d failed", counts.requests(),
                                     progress.total, counts.compiled, counts.hits, counts.failed);
  if (!progress.left) return text;
  const int64_t seconds = progress.left->count();
  return absl::StrFormat("%s, %d:%02d left", text, seconds / 60, seconds % 60);
}

size_t TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressDisplay::ProgressDisplay()
    : terminal_(isatty(STDERR_FILENO) != 0 && GetEnv("TERM") != "dumb") {}

void ProgressDisplay::Show(const WarmProgress& progress) {
  if (!terminal_) {
    const auto now = std::chrono::steady_clock::now();
    if (now - last_line_ < std::chrono::seconds(5)) return;
    last_line_ = now;
    Print(absl::StrCat("cubin: ", ProgressText(progress), "\n"), stderr);
    return;
  }
  constexpr uint64_t kBarWidth = 20;
  const uint64_t done = progress.counts.requests();
  std::string bar(kBarWidth * done / std::max({progress.total, done, uint64_t{1}}), '#');
  bar.resize(kBarWidth, ' ');
  // The line is cut to the terminal's width, because a wrapped line cannot be redrawn.
  const std::string line =
      absl::StrCat("[", bar, "] ", ProgressText(progress)).substr(0, TerminalColumns() - 1);
  Print(absl::StrCat("\r", line, "\x1b[K"), stderr);
  drawn_ = true;
}

void ProgressDisplay::Hide() {
  if (std::exchange(drawn_, false)) Print("\r\x1b[K", stderr);
}

}  // namespace cubind
