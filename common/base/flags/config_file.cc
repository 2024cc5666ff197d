#include "common/base/flags/config_file.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/source_text.h"
#include "common/base/text.h"

namespace cubind {
namespace {

bool IsBlankOrComment(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return text.empty() || text.front() == '#' || text.front() == ';';
}

// Takes one value off the front of `text`. One without quotes ends at a comment or any of `ends`.
std::optional<std::string> TakeValue(absl::string_view& text, absl::string_view ends) {
  if (absl::StartsWith(text, "\"") || absl::StartsWith(text, "'")) {
    const size_t close = text.find(text.front(), 1);
    if (close == text.npos) return std::nullopt;
    std::string value(text.substr(1, close - 1));
    text = absl::StripLeadingAsciiWhitespace(text.substr(close + 1));
    return value;
  }
  const size_t end = std::min({text.find_first_of(ends), text.find(" #"), text.find("\t#"),
                               absl::StartsWith(text, "#") ? 0 : text.size()});
  std::string value(absl::StripAsciiWhitespace(text.substr(0, end)));
  text.remove_prefix(end);
  return value;
}

std::optional<std::vector<std::string>> ValuesIn(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  // An IPv6 address starts with a bracket too.
  const bool list = (absl::StartsWith(text, "[") && !absl::StrContains(text, "]:")) ||
                    absl::StartsWith(text, "[\"") || absl::StartsWith(text, "['");
  if (list) text.remove_prefix(1);
  std::vector<std::string> values;
  do {
    text = absl::StripLeadingAsciiWhitespace(text);
    std::optional<std::string> value = TakeValue(text, list ? ",]" : "");
    if (!value) return std::nullopt;
    if (!value->empty()) values.push_back(*std::move(value));
  } while (list && absl::ConsumePrefix(&text, ","));
  if ((list && !absl::ConsumePrefix(&text, "]")) || !IsBlankOrComment(text)) return std::nullopt;
  return values;
}

}  // namespace

absl::StatusOr<std::vector<Setting>> ReadSettings(const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  std::vector<Setting> settings;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::string place = absl::StrCat(Quoted(path), ", line ", ++number);
    if (IsBlankOrComment(line)) continue;
    const size_t equals = line.find('=');
    const std::string name = absl::StrReplaceAll(
        absl::AsciiStrToLower(absl::StripAsciiWhitespace(line.substr(0, equals))), {{"_", "-"}});
    if (equals == line.npos ||
        !std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '-'; })) {
      return InvalidRequest(place, ": write each line as name = value, with no sections");
    }
    std::optional<std::vector<std::string>> values = ValuesIn(line.substr(equals + 1));
    if (!values) return InvalidRequest(place, ": a quote or a list must end where its line does");
    settings.push_back({absl::StrCat("--", absl::StripPrefix(name, "--")), *std::move(values),
                        absl::StrCat(place, ": ", name)});
  }
  return settings;
}

}  // namespace cubind
