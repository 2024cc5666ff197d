#include "server/compile/include_scan.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace cubind {

std::vector<Include> ScanIncludes(absl::string_view text) {
  constexpr size_t kLongestLine = 512;
  constexpr size_t kMostIncludes = 4096;
  std::vector<Include> includes;
  for (size_t at = text.find('#'); at != absl::string_view::npos && includes.size() < kMostIncludes;
       at = text.find('#', at + 1)) {
    absl::string_view line = absl::StripLeadingAsciiWhitespace(text.substr(at + 1, kLongestLine));
    if (!absl::ConsumePrefix(&line, "include")) continue;
    line = absl::StripLeadingAsciiWhitespace(line.substr(0, line.find('\n')));
    const bool quoted = absl::ConsumePrefix(&line, "\"");
    if (!quoted && !absl::ConsumePrefix(&line, "<")) continue;
    const size_t end = line.find(quoted ? '"' : '>');
    if (end != absl::string_view::npos && end > 0) {
      includes.push_back({std::string(line.substr(0, end)), quoted});
    }
  }
  return includes;
}

}  // namespace cubind
