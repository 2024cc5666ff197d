// Decodes users' text, and makes it safe to put in a message.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"

namespace cubind {

bool IsUtf8(absl::string_view text);

// An ASCII letter, a digit or an underscore.
inline bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Replaces each byte that is not part of valid UTF-8 with `\xNN`.
std::string EscapeInvalidUtf8(absl::string_view text);

// UTF-16 or UTF-32, in one byte order.
struct WideEncoding {
  // The encoding whose byte order mark starts `text`, if there is one.
  static std::optional<WideEncoding> FromMark(absl::string_view text);

  // Appends `bytes` to `text` as UTF-8, up to the first character that is invalid or incomplete.
  // Returns the number of bytes decoded.
  size_t Decode(absl::string_view bytes, std::string& text) const;

  // The bytes in a code unit.
  size_t width;
  bool big_endian;
};

// `text` in single quotes, on one line, with control characters escaped and at most 300 bytes kept.
std::string Quoted(absl::string_view text);

// For a log: the first line of an error, with no more of what it has Quoted than an option's name.
std::string WithoutUsersText(absl::string_view message);

// `16 MiB`, `1.5 GiB`, `300 B`.
std::string HumanBytes(uint64_t bytes);

// Replaces each `%XX` with its byte. Any other `%` stays.
std::string PercentDecoded(absl::string_view text);

}  // namespace cubind
