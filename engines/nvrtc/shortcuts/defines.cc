#include "engines/nvrtc/shortcuts/defines.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "engines/nvrtc/plan/implicit_names.h"

namespace cubind {
namespace {

bool IsMovableName(absl::string_view name) {
  // NVRTC's own header reads some of these.
  const bool reserved = name == "NDEBUG" || absl::StartsWith(name, "CUDA_") ||
                        absl::StartsWith(name, "CUDART") || absl::StartsWith(name, "NV");
  return !name.empty() && absl::ascii_isalpha(name.front()) && !reserved &&
         std::all_of(name.begin(), name.end(), IsWordCharacter);
}

// ParseOptions accepts more spellings, such as `-D=NAME`, whose meaning is left to NVRTC.
bool IsDefine(const Option& option) {
  const std::vector<std::string>& words = option.words;
  if (words.size() == 2) return words[0] == "-D" && words[1] == option.value;
  return words[0] == "-D" + option.value || words[0] == "--define-macro=" + option.value;
}

// Empty if nothing keeps the Define from being given late.
absl::string_view ObstacleOf(const Define& define, const std::vector<Option>& options) {
  if (!IsMovableName(define.name)) return "its name is reserved, or it takes arguments";
  if (!FitsInMacro(define.value) || define.value.find_first_of(", ") != std::string::npos)
    return "its value is empty, or has a quote, comma, space or other special character";
  const auto uses = [&](const Option& option) {
    return option.role == OptionRole::kPlain && Mentions(option.value, define.name);
  };
  return std::ranges::count_if(options, uses) == 1 ? "" : "another option uses its name";
}

}  // namespace

SortedDefines SortDefines(const std::vector<Option>& options) {
  SortedDefines sorted;
  int position = 0;
  for (const Option& option : options) {
    const auto words = static_cast<int>(option.words.size());
    position += words;
    if (!IsDefine(option)) continue;
    const size_t equals = option.value.find('=');
    Define define{option.value.substr(0, equals),
                  equals == std::string::npos ? "1" : option.value.substr(equals + 1),
                  position - words, words};
    absl::string_view obstacle = ObstacleOf(define, options);
    if (sorted.movable.size() == std::numeric_limits<DefineSet>::digits)
      obstacle = "64 other macros come before it";
    if (obstacle.empty()) {
      sorted.movable.push_back(std::move(define));
    } else {
      sorted.fixed.push_back(
          {define.name, define.value,
           absl::StrCat("the macro ", Quoted(define.name),
                        " varies, and must be defined before the includes because ", obstacle)});
    }
  }
  return sorted;
}

bool FitsInMacro(absl::string_view text) {
  const auto plain = [](char c) {
    return IsWordCharacter(c) || absl::StrContains(" .,:<>()[]&*+-", c);
  };
  return !text.empty() && std::all_of(text.begin(), text.end(), plain) &&
         !absl::StrContains(text, "__VA_");
}

}  // namespace cubind
