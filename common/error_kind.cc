#include "common/error_kind.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/text.h"

namespace cubind {
namespace {

v1::ErrorKind KindOf(absl::StatusCode code) {
  using Code = absl::StatusCode;
  switch (code) {
    case Code::kInvalidArgument:
      return v1::ERROR_KIND_INVALID_REQUEST;
    case Code::kUnimplemented:
      return v1::ERROR_KIND_UNSUPPORTED_ARCH;
    case Code::kFailedPrecondition:
      return v1::ERROR_KIND_DRIVER_TOO_OLD;
    case Code::kOutOfRange:
      return v1::ERROR_KIND_LIMIT_EXCEEDED;
    case Code::kPermissionDenied:
    case Code::kUnauthenticated:
      return v1::ERROR_KIND_UNAUTHORIZED;
    case Code::kResourceExhausted:
      return v1::ERROR_KIND_OVERLOADED;
    case Code::kDeadlineExceeded:
      return v1::ERROR_KIND_TIMEOUT;
    case Code::kAborted:
      return v1::ERROR_KIND_OUT_OF_MEMORY;
    case Code::kInternal:
      return v1::ERROR_KIND_COMPILER_CRASHED;
    case Code::kCancelled:
      return v1::ERROR_KIND_CANCELLED;
    case Code::kNotFound:
      return v1::ERROR_KIND_NOT_CACHED;
    default:
      return v1::ERROR_KIND_UNAVAILABLE;
  }
}

std::string ShortName(absl::string_view name, absl::string_view prefix) {
  return absl::AsciiStrToLower(absl::StripPrefix(name, prefix));
}

}  // namespace

v1::Error ToError(const absl::Status& status) {
  v1::Error error;
  error.set_kind(KindOf(status.code()));
  error.set_message(EscapeInvalidUtf8(status.message()));
  return error;
}

std::string NameOf(v1::ErrorKind kind) {
  return ShortName(v1::ErrorKind_Name(kind), "ERROR_KIND_");
}
std::string NameOf(v1::CacheTier tier) {
  return ShortName(v1::CacheTier_Name(tier), "CACHE_TIER_");
}
std::string NameOf(v1::Format format) { return ShortName(v1::Format_Name(format), "FORMAT_"); }

}  // namespace cubind
