#include "common/base/source_text.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"

namespace cubind {
namespace {

constexpr absl::string_view kUtf8Mark = "\xEF\xBB\xBF";
// What DOS editors and C's string literals leave at the end.
constexpr absl::string_view kEndMarks("\0\x1A", 2);

struct WideEncoding {
  absl::string_view mark;
  bool big_endian;
  const char* name;
};

// UTF-32's first mark starts with UTF-16's.
constexpr WideEncoding kWideEncodings[] = {{{"\xFF\xFE\0\0", 4}, false, "UTF-32"},
                                           {{"\0\0\xFE\xFF", 4}, true, "UTF-32"},
                                           {"\xFF\xFE", false, "UTF-16"},
                                           {"\xFE\xFF", true, "UTF-16"}};

const WideEncoding* WideEncodingOf(absl::string_view text) {
  for (const WideEncoding& encoding : kWideEncodings) {
    if (absl::StartsWith(text, encoding.mark)) return &encoding;
  }
  return nullptr;
}

void AppendUtf8(uint32_t code, std::string& text) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const uint32_t lead = tail == 0 ? 0 : 0xFF80 >> tail;
  text += static_cast<char>(lead | code >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

// iconv would open its converters' libraries, which a sandboxed worker cannot.
absl::StatusOr<std::string> DecodeWide(absl::string_view name, absl::string_view text,
                                       const WideEncoding& encoding) {
  constexpr uint32_t kNotACharacter = 0x110000;
  const size_t width = encoding.mark.size();
  const auto unit_at = [&](size_t at) {
    if (at + width > text.size()) return kNotACharacter;
    uint32_t unit = 0;
    for (size_t i = 0; i < width; ++i) {
      unit = unit << 8 | static_cast<uint8_t>(text[at + (encoding.big_endian ? i : width - 1 - i)]);
    }
    return unit;
  };
  std::string decoded;
  for (size_t at = width; at < text.size(); at += width) {
    uint32_t code = unit_at(at);
    if (width == 2 && code >> 10 == 0xD800 >> 10 && unit_at(at + width) >> 10 == 0xDC00 >> 10) {
      at += width;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit_at(at) & 0x3FF));
    }
    if (code >= kNotACharacter || (code >= 0xD800 && code <= 0xDFFF)) {
      return InvalidRequest(Quoted(name), " starts as ", encoding.name, " but is not, at offset ",
                            at, "; it may be cut short. Save it again as UTF-8");
    }
    AppendUtf8(code, decoded);
  }
  return decoded;
}

}  // namespace

bool IsCleanSource(absl::string_view text) {
  return WideEncodingOf(text) == nullptr && !absl::StartsWith(text, kUtf8Mark) &&
         !absl::EndsWith(text, "\x1A") && !absl::StrContains(text, '\r') &&
         !absl::StrContains(text, '\0');
}

absl::StatusOr<std::string> CleanSource(absl::string_view name, absl::string_view text) {
  const absl::string_view original = text;
  std::string decoded;
  if (const WideEncoding* encoding = WideEncodingOf(text)) {
    CUBIND_ASSIGN_OR_RETURN(decoded, DecodeWide(name, text, *encoding));
    text = decoded;
  }
  while (absl::ConsumePrefix(&text, kUtf8Mark)) {
  }
  const size_t end = text.find_last_not_of(kEndMarks) + 1;
  // A file of nothing but NULs is what a crash leaves behind, not an empty program.
  if (end > 0 || text.size() == 1) text = text.substr(0, end);
  // CR CR LF comes of converting a file twice. As two line ends, it would break each continuation.
  std::string clean = absl::StrReplaceAll(text, {{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}});
  if (!absl::StrContains(clean, '\0')) return clean;
  // The position is in the file's own bytes, unless only decoding makes lines of them.
  return CheckNoNul(name, decoded.empty() && absl::StrContains(text, '\n') ? original : clean);
}

absl::Status CheckNoNul(absl::string_view name, absl::string_view text) {
  const size_t nul = text.find('\0');
  if (nul == absl::string_view::npos) return absl::OkStatus();
  return InvalidRequest(Quoted(name), " has a NUL byte at offset ", nul, ", on line ",
                        1 + std::count(text.begin(), text.begin() + nul, '\n'),
                        "; remove it, or save the text as UTF-8");
}

}  // namespace cubind
