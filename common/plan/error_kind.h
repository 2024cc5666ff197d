#pragma once

#include <string>

#include "absl/status/status.h"
#include "cubind/v1/compiler.pb.h"

namespace cubind {

// The wire form of a failed status. Bytes of the message that are not UTF-8 become escapes.
v1::Error ToError(const absl::Status& status);

// An invalid_request that ToError marks as Error.lacks_tool.
absl::Status LacksTool(absl::string_view message);

// The reverse, for any kind but a compile error, which is no failed status.
absl::Status ToStatus(const v1::Error& error);

// The names that JSON output and statistics use: `compile_error`, `memory`, `cubin`.
std::string NameOf(v1::ErrorKind kind);
std::string NameOf(v1::CacheTier tier);
std::string NameOf(v1::Format format);
std::string NameOf(v1::UncachedCalls::Reason reason);

}  // namespace cubind
