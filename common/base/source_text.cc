#include "common/base/source_text.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"

namespace cubind {
namespace {

constexpr absl::string_view kUtf8Mark = "\xEF\xBB\xBF";
// A C string literal ends in NUL, and a file from a DOS editor in Ctrl-Z.
constexpr absl::string_view kEndMarks("\0\x1A", 2);

}  // namespace

bool IsCleanSource(absl::string_view text) {
  return !WideEncoding::FromMark(text) && !absl::StartsWith(text, kUtf8Mark) &&
         !absl::EndsWith(text, "\x1A") && !absl::StrContains(text, '\r') &&
         !absl::StrContains(text, '\0');
}

absl::StatusOr<std::string> CleanSource(absl::string_view name, absl::string_view text) {
  const absl::string_view original = text;
  std::string decoded;
  if (const std::optional<WideEncoding> encoding = WideEncoding::FromMark(text)) {
    if (const size_t valid = encoding->Decode(text, decoded); valid < text.size()) {
      return InvalidRequest(Quoted(name), " starts as UTF-", 8 * encoding->width,
                            " but is not, at offset ", valid,
                            "; it may be cut short. Save it again as UTF-8");
    }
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
  // The error gives the offset in the original file, unless that is UTF-16 or has only CR line
  // ends.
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
