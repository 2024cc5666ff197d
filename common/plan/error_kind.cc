#include "common/plan/error_kind.h"

#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"

namespace cubind {
namespace {

constexpr char kLacksToolPayload[] = "cubind/lacks-tool";

constexpr std::array<std::pair<v1::ErrorKind, absl::StatusCode>, 13> kKindCodes = {{
    {v1::ERROR_KIND_INVALID_REQUEST, absl::StatusCode::kInvalidArgument},
    {v1::ERROR_KIND_UNSUPPORTED_ARCH, absl::StatusCode::kUnimplemented},
    {v1::ERROR_KIND_DRIVER_TOO_OLD, absl::StatusCode::kFailedPrecondition},
    {v1::ERROR_KIND_LIMIT_EXCEEDED, absl::StatusCode::kOutOfRange},
    {v1::ERROR_KIND_UNAVAILABLE, absl::StatusCode::kUnavailable},
    {v1::ERROR_KIND_UNAUTHORIZED, absl::StatusCode::kPermissionDenied},
    {v1::ERROR_KIND_UNAUTHORIZED, absl::StatusCode::kUnauthenticated},
    {v1::ERROR_KIND_OVERLOADED, absl::StatusCode::kResourceExhausted},
    {v1::ERROR_KIND_TIMEOUT, absl::StatusCode::kDeadlineExceeded},
    {v1::ERROR_KIND_OUT_OF_MEMORY, absl::StatusCode::kAborted},
    {v1::ERROR_KIND_COMPILER_CRASHED, absl::StatusCode::kInternal},
    {v1::ERROR_KIND_CANCELLED, absl::StatusCode::kCancelled},
    {v1::ERROR_KIND_NOT_CACHED, absl::StatusCode::kNotFound},
}};

v1::ErrorKind KindOf(absl::StatusCode wanted) {
  for (const auto& [kind, code] : kKindCodes) {
    if (code == wanted) return kind;
  }
  return v1::ERROR_KIND_UNAVAILABLE;
}

std::string ShortName(absl::string_view name, absl::string_view prefix) {
  return absl::AsciiStrToLower(absl::StripPrefix(name, prefix));
}

}  // namespace

v1::Error ToError(const absl::Status& status) {
  v1::Error error;
  error.set_kind(KindOf(status.code()));
  error.set_message(EscapeInvalidUtf8(status.message()));
  error.set_lacks_tool(status.GetPayload(kLacksToolPayload).has_value());
  return error;
}

absl::Status LacksTool(absl::string_view message) {
  absl::Status status = InvalidRequest(message);
  status.SetPayload(kLacksToolPayload, absl::Cord());
  return status;
}

absl::Status ToStatus(const v1::Error& error) {
  for (const auto& [kind, code] : kKindCodes) {
    if (kind == error.kind()) return {code, error.message()};
  }
  return absl::UnknownError(error.message());
}

std::string NameOf(v1::ErrorKind kind) {
  return ShortName(v1::ErrorKind_Name(kind), "ERROR_KIND_");
}
std::string NameOf(v1::UncachedCalls::Reason reason) {
  return ShortName(v1::UncachedCalls::Reason_Name(reason), "REASON_");
}

std::string NameOf(v1::CacheTier tier) {
  return ShortName(v1::CacheTier_Name(tier), "CACHE_TIER_");
}

// Planning uses this one, also inside libcubind, which has no Protobuf reflection.
std::string NameOf(v1::Format format) {
  constexpr const char* kNames[] = {"unspecified", "cubin", "ptx", "ltoir", "fatbin"};
  static_assert(std::size(kNames) == v1::Format_ARRAYSIZE);
  return v1::Format_IsValid(format) ? kNames[format] : "";
}

}  // namespace cubind
