// Failures inside cubind are absl::Status values. Each ErrorKind has one status code, the one that
// request.proto names, so a status crosses gRPC without losing its kind.
#pragma once

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define CUBIND_RETURN_IF_ERROR(expression)                                \
  do {                                                                    \
    if (absl::Status cubind_status = (expression); !cubind_status.ok()) { \
      return cubind_status;                                               \
    }                                                                     \
  } while (false)

#define CUBIND_PASTE_TOKENS(a, b) a##b
#define CUBIND_PASTE(a, b) CUBIND_PASTE_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define CUBIND_ASSIGN_VIA(temporary, target, expression) \
  auto temporary = (expression);                         \
  if (!temporary.ok()) return temporary.status();        \
  target = *std::move(temporary)
// NOLINTEND(bugprone-macro-parentheses)
#define CUBIND_ASSIGN_OR_RETURN(target, expression) \
  CUBIND_ASSIGN_VIA(CUBIND_PASTE(cubind_result_, __LINE__), target, expression)

namespace cubind {

template <absl::StatusCode kCode>
struct ErrorMaker {
  template <typename... Parts>
  absl::Status operator()(const Parts&... parts) const {
    return {kCode, absl::StrCat(parts...)};
  }
};

// Each takes the parts of a message, as absl::StrCat does.
inline constexpr ErrorMaker<absl::StatusCode::kInvalidArgument> InvalidRequest;
inline constexpr ErrorMaker<absl::StatusCode::kUnimplemented> UnsupportedArch;
inline constexpr ErrorMaker<absl::StatusCode::kFailedPrecondition> DriverTooOld;
inline constexpr ErrorMaker<absl::StatusCode::kOutOfRange> LimitExceeded;
inline constexpr ErrorMaker<absl::StatusCode::kUnavailable> Unavailable;
inline constexpr ErrorMaker<absl::StatusCode::kPermissionDenied> Unauthorized;
inline constexpr ErrorMaker<absl::StatusCode::kResourceExhausted> Overloaded;
inline constexpr ErrorMaker<absl::StatusCode::kDeadlineExceeded> Timeout;
inline constexpr ErrorMaker<absl::StatusCode::kAborted> OutOfMemory;
inline constexpr ErrorMaker<absl::StatusCode::kInternal> CompilerCrashed;
inline constexpr ErrorMaker<absl::StatusCode::kCancelled> Cancelled;
inline constexpr ErrorMaker<absl::StatusCode::kNotFound> NotCached;

// The text for the current errno.
std::string ErrnoText();

}  // namespace cubind
