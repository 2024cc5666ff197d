// When to compile in the caller's own process instead of the daemon. Standard library only.
#pragma once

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

  // False for a second after a failure that other requests would meet too. That spares the daemon,
  // and this process a failing start of one. For a frozen daemon, see client/transport/back_off.h.
  bool ShouldAskDaemon() const { return Clock::now() >= retry_at_.load(); }

  // Call this after compiling in process. It warns once.
  void FellBack(const Error& cause) {
    if (!warned_.exchange(true)) {
      PrintWarning("cubind: compiling in this process, without the cache: " + cause.message + "\n");
    }
    const bool lasting = cause.kind == ErrorKind::kUnavailable ||
                         cause.kind == ErrorKind::kUnauthorized ||
                         cause.kind == ErrorKind::kOverloaded;
    if (lasting && ShouldAskDaemon()) retry_at_ = Clock::now() + std::chrono::seconds(1);
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::atomic<bool> warned_ = false;
  std::atomic<Clock::time_point> retry_at_ = Clock::time_point::min();
};

}  // namespace cubind
