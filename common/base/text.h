// Users' bytes, made fit for messages.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

bool IsUtf8(absl::string_view text);

// Replaces each byte that is not part of valid UTF-8 with `\xNN`.
std::string EscapeInvalidUtf8(absl::string_view text);

// `text` in single quotes, on one line, with control characters escaped and at most 300 bytes kept.
std::string Quoted(absl::string_view text);

// `16 MiB`, `1.5 GiB`, `300 B`.
std::string HumanBytes(uint64_t bytes);

// Replaces each `%XX` with its byte. Any other `%` stays.
std::string PercentDecoded(absl::string_view text);

}  // namespace cubind
