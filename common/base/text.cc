#include "common/base/text.h"

#include <utf8.h>

#include <array>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace cubind {

bool IsUtf8(absl::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

std::string EscapeInvalidUtf8(absl::string_view text) {
  std::string escaped;
  while (true) {
    const size_t valid = utf8::find_invalid(text.begin(), text.end()) - text.begin();
    escaped.append(text.data(), valid);
    if (valid == text.size()) return escaped;
    absl::StrAppendFormat(&escaped, "\\x%02x", static_cast<unsigned char>(text[valid]));
    text.remove_prefix(valid + 1);
  }
}

std::optional<WideEncoding> WideEncoding::FromMark(absl::string_view text) {
  // UTF-32 is tested first, because its little-endian mark starts with UTF-16's.
  if (absl::StartsWith(text, {"\xFF\xFE\0\0", 4})) return WideEncoding{4, false};
  if (absl::StartsWith(text, {"\0\0\xFE\xFF", 4})) return WideEncoding{4, true};
  if (absl::StartsWith(text, "\xFF\xFE")) return WideEncoding{2, false};
  if (absl::StartsWith(text, "\xFE\xFF")) return WideEncoding{2, true};
  return std::nullopt;
}

// This uses utfcpp because iconv loads its converters at run time, which a sandboxed worker cannot.
size_t WideEncoding::Decode(absl::string_view bytes, std::string& text) const {
  std::u32string units(bytes.size() / width, 0);
  for (size_t i = 0; i < units.size() * width; ++i) {
    const size_t significance = big_endian ? width - 1 - i % width : i % width;
    units[i / width] |= char32_t{static_cast<uint8_t>(bytes[i])} << 8 * significance;
  }
  const size_t start = text.size();
  try {
    if (width == 2) utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
    if (width == 4) utf8::utf32to8(units.begin(), units.end(), std::back_inserter(text));
    return width * units.size();
  } catch (const utf8::exception&) {
    const std::string decoded = text.substr(start);
    return width * (width == 2 ? utf8::utf8to16(decoded).size() : utf8::utf8to32(decoded).size());
  }
}

std::string Quoted(absl::string_view text) {
  constexpr size_t kLongest = 300;
  return absl::StrCat("'", EscapeInvalidUtf8(absl::Utf8SafeCEscape(text.substr(0, kLongest))),
                      text.size() > kLongest ? "...'" : "'");
}

std::string WithoutUsersText(absl::string_view message) {
  std::string kept;
  message = message.substr(0, message.find('\n'));
  for (size_t at = 0; at < message.size(); ++at) {
    kept += message[at];
    // An apostrophe follows a letter.
    if (message[at] != '\'' || (at > 0 && absl::ascii_isalnum(message[at - 1]))) continue;
    const size_t start = at + 1;
    for (at = start; at < message.size() && message[at] != '\'';) at += message[at] == '\\' ? 2 : 1;
    const absl::string_view text = message.substr(start, at - start);
    // One letter of an option such as -D names it.
    const size_t name = !absl::StartsWith(text, "-") ? 0
                        : text.size() > 2 && absl::StrContains("DUILlo", text[1])
                            ? 2
                            : text.find_first_of("=, /");
    absl::StrAppend(&kept, text.substr(0, name), name < text.size() ? "...'" : "'");
  }
  return kept;
}

std::string HumanBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return absl::StrFormat("%.4g %s", value, kUnits[unit]);
}

std::string PercentDecoded(absl::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && i + 2 < text.size() && absl::ascii_isxdigit(text[i + 1]) &&
        absl::ascii_isxdigit(text[i + 2])) {
      decoded += absl::HexStringToBytes(text.substr(i + 1, 2));
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

}  // namespace cubind
