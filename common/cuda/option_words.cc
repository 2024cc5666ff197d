#include "common/cuda/option_words.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace cubind {

bool Lists(absl::string_view names, absl::string_view name) {
  if (name.empty() || absl::StrContains(name, ' ')) return false;
  for (size_t at = 0; (at = names.find(name, at)) != absl::string_view::npos; ++at) {
    const size_t end = at + name.size();
    if ((at == 0 || names[at - 1] == ' ') && (end == names.size() || names[end] == ' '))
      return true;
  }
  return false;
}

absl::string_view OptionName(absl::string_view word) {
  if (!absl::ConsumePrefix(&word, "-")) return "";
  absl::ConsumePrefix(&word, "-");
  return word.substr(0, word.find('='));
}

bool IsOneWord(absl::string_view value) {
  return !absl::StartsWith(value, "--") && std::all_of(value.begin(), value.end(), [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_+-.,", c);
  });
}

}  // namespace cubind
