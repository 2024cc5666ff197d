#include "common/cuda/image/header.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "common/base/digest.h"
#include "common/base/paths.h"
#include "common/cuda/image/formats.h"

namespace cubind {
namespace {

// The guard's prefix is also the format's mark and version.
constexpr char kGuardPrefix[] = "CUBIND_HEADER_V1_";

// The guard holds the content's digest, so that two different headers with one name are a
// compile error, and the second does not silently stand for the first.
constexpr char kHeaderTop[] = R"(/* Written by `cubin compile --format header`. Do not edit. */
#ifndef $1
#define $1

#include <stddef.h>

#ifdef _MSC_VER
__declspec(align(16))
#else
__attribute__((aligned(16), unused))
#endif
static const unsigned char $0[$2] = {)";

constexpr char kHeaderBottom[] = R"(
};

#ifndef _MSC_VER
__attribute__((unused))
#endif
static const size_t $0_size = sizeof $0;

#endif
)";

// The suffix keeps it from being a keyword. It has no leading or double underscore, which are
// reserved.
std::string ArrayName(absl::string_view path) {
  const absl::string_view base = BaseNameOf(path);
  std::string spaced(base.substr(0, base.rfind('.')));
  for (char& c : spaced) {
    if (!absl::ascii_isalnum(c)) c = ' ';
  }
  std::vector<absl::string_view> words = absl::StrSplit(spaced, ' ', absl::SkipEmpty());
  if (words.empty() || absl::ascii_isdigit(words[0][0])) words.insert(words.begin(), "image");
  return absl::StrJoin(words, "_") + "_fatbin";
}

// Drops `text` through the first `open`, then takes what lies before the next `close`.
std::optional<absl::string_view> TakeBetween(absl::string_view& text, absl::string_view open,
                                             char close) {
  const size_t start = text.find(open);
  const size_t end = text.find(close, start);
  if (end == absl::string_view::npos) return std::nullopt;
  const absl::string_view inside = text.substr(start + open.size(), end - start - open.size());
  text.remove_prefix(end);
  return inside;
}

}  // namespace

std::string HeaderText(absl::string_view path, absl::string_view fatbin) {
  constexpr size_t kBytesPerLine = 16;
  constexpr char kDigits[] = "0123456789abcdef";
  const std::string name = ArrayName(path);
  const std::string guard =
      absl::StrCat(kGuardPrefix, name, "_", Digest::Of(fatbin).Hex().substr(0, 16));
  std::string text = absl::Substitute(kHeaderTop, name, guard, fatbin.size());
  text.reserve(text.size() + fatbin.size() * 25 / 4 + sizeof kHeaderBottom + 2 * name.size());
  for (size_t i = 0; i < fatbin.size(); ++i) {
    if (i % kBytesPerLine == 0) text += "\n ";
    const auto byte = static_cast<unsigned char>(fatbin[i]);
    const char item[] = {' ', '0', 'x', kDigits[byte >> 4], kDigits[byte & 15], ','};
    text.append(item, sizeof item);
  }
  absl::SubstituteAndAppend(&text, kHeaderBottom, name);
  return text;
}

bool IsHeaderText(absl::string_view text) { return absl::StrContains(text, kGuardPrefix); }

absl::StatusOr<std::string> FatbinInHeader(absl::string_view text) {
  const auto size_text = TakeBetween(text, "_fatbin[", ']');
  const auto items = TakeBetween(text, "{", '}');
  size_t size = 0;
  if (!size_text || !items || !absl::SimpleAtoi(*size_text, &size) ||
      !absl::StrContains(text, "sizeof") ||
      !absl::StrContains(text.substr(text.rfind(';') + 1), "#endif")) {
    return Damaged("header", "a part of it is missing");
  }
  std::string fatbin;
  for (const absl::string_view item : absl::StrSplit(*items, ',', absl::SkipWhitespace())) {
    uint32_t byte = 0;
    if (!absl::SimpleHexAtoi(item, &byte) || byte > 0xff) {
      return Damaged("header", "its array holds something that is not a byte");
    }
    fatbin.push_back(static_cast<char>(byte));
  }
  if (fatbin.size() != size) return Damaged("header", "its array is not as long as declared");
  return fatbin;
}

}  // namespace cubind
