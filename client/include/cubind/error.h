// How the library reports failure. It throws no exceptions of its own.
#ifndef CUBIND_ERROR_H_
#define CUBIND_ERROR_H_

#include <chrono>
#include <string>
#include <utility>
#include <variant>

#include "cubind/export.h"

namespace cubind {

// The numbers are those of cubind.v1.ErrorKind.
enum class ErrorKind {
  kCompileError = 1,     // The source does not compile or link; see the log.
  kInvalidRequest = 2,   // An unknown option, a bad argument, a header that cannot be read.
  kUnsupportedArch = 3,  // No toolkit builds for the GPU, or the image has no code for it.
  kDriverTooOld = 4,
  kLimitExceeded = 5,
  kUnavailable = 6,  // No daemon answers, or there is no usable GPU or driver.
  kUnauthorized = 7,
  kOverloaded = 8,
  kTimeout = 9,
  kOutOfMemory = 10,
  kCompilerCrashed = 11,
  kCancelled = 12,
  kNotCached = 13,  // A cache-only request would have had to compile.
};

// `compile_error`, `invalid_request` and so on.
CUBIND_EXPORT const char* Name(ErrorKind kind);

struct CUBIND_EXPORT Error {
  ErrorKind kind = ErrorKind::kUnavailable;
  // What happened, and what to do next.
  std::string message;
  // With kOverloaded: how long to wait before trying again.
  std::chrono::milliseconds retry_after{0};

  // Whether the same call can succeed later with nothing changed by the caller.
  bool Retryable() const;
};

// A value, or the Error that prevented it. Reading the one that is not there throws
// std::bad_variant_access.
template <typename T>
class [[nodiscard]] Expected {
 public:
  Expected(T value) : state_(std::move(value)) {}      // NOLINT(google-explicit-constructor)
  Expected(Error error) : state_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() & { return std::get<T>(state_); }
  const T& operator*() const& { return std::get<T>(state_); }
  T&& operator*() && { return std::get<T>(std::move(state_)); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<Error>(state_); }

 private:
  std::variant<T, Error> state_;
};

}  // namespace cubind

#endif  // CUBIND_ERROR_H_
