// When to compile in the caller's own process instead of the daemon. Standard library only.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <string>
#include <string_view>

#include "client/host_guards.h"
#include "cubind/error.h"

namespace cubind {

// Takes no lock, so it is safe from any thread and after fork().
class FallbackPolicy {
 public:
  // Whether CUBIND_REQUIRED forbids the fallback.
  static bool Required() {
    const char* value = std::getenv("CUBIND_REQUIRED");
    return value != nullptr && *value != '\0' && std::string_view(value) != "0";
  }

  // Whether plain NVRTC might succeed where the daemon failed in this way.
  static bool Covers(ErrorKind kind) {
    return kind != ErrorKind::kCompileError && kind != ErrorKind::kCancelled &&
           kind != ErrorKind::kNotCached;
  }

  // False for a while after the daemon has failed, since each try of a frozen daemon takes seconds.
  bool ShouldAskDaemon() const { return Clock::now() >= retry_at_.load(); }

  void DaemonAnswered() { pause_ = kFirstPause; }

  // Call this after compiling in process. It warns once. If `cause` would affect other requests
  // too, the daemon is not asked for a while, and that pause doubles each time.
  void FellBack(const Error& cause) {
    if (!warned_.exchange(true)) {
      PrintWarning("cubind: compiling in this process, without the cache: " + cause.message + "\n");
    }
    const bool lasting = cause.kind == ErrorKind::kUnavailable ||
                         cause.kind == ErrorKind::kUnauthorized ||
                         cause.kind == ErrorKind::kOverloaded;
    if (!lasting || !ShouldAskDaemon()) return;
    const std::chrono::seconds pause = pause_;
    retry_at_ = Clock::now() + pause;
    pause_ = std::min(2 * pause, kLongestPause);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kFirstPause{1};
  static constexpr std::chrono::seconds kLongestPause{64};

  std::atomic<bool> warned_ = false;
  std::atomic<std::chrono::seconds> pause_ = kFirstPause;
  std::atomic<Clock::time_point> retry_at_ = Clock::time_point::min();
};

}  // namespace cubind
