#include "engines/nvrtc/shortcuts/defines.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engines/nvrtc/plan/nvrtc_options.h"

namespace cubind {
namespace {

bool IsNameChar(char c) { return absl::ascii_isalnum(c) || c == '_'; }

bool IsMovableName(absl::string_view name) {
  constexpr size_t kShortest = 4;
  // NVRTC's built-in header reads some macros with these names.
  const bool reserved = name == "NDEBUG" || absl::StartsWith(name, "CUDA_") ||
                        absl::StartsWith(name, "CUDART") || absl::StartsWith(name, "NV");
  return name.size() >= kShortest && absl::ascii_isalpha(name.front()) && !reserved &&
         std::all_of(name.begin(), name.end(), IsNameChar);
}

}  // namespace

std::vector<Define> MovableDefines(const internal::Job& job) {
  constexpr int kMostOptions = 512;
  const std::vector<std::string> words(job.arguments().begin(), job.arguments().end());
  const absl::StatusOr<std::vector<Option>> options = ParseOptions(words);
  std::vector<Define> defines;
  if (!options.ok() || job.arguments_size() > kMostOptions) return defines;
  int position = 0;
  for (const Option& option : *options) {
    position += static_cast<int>(option.words.size());
    absl::string_view text = option.words.front();
    if (option.words.size() != 1 ||
        (!absl::ConsumePrefix(&text, "-D") && !absl::ConsumePrefix(&text, "--define-macro="))) {
      continue;
    }
    const size_t equals = text.find('=');
    Define define{std::string(text.substr(0, equals)),
                  equals == absl::string_view::npos ? "1" : std::string(text.substr(equals + 1)),
                  position - 1};
    const auto uses = [&](const std::string& word) { return Mentions(word, define.name); };
    if (IsMovableName(define.name) && FitsInMacro(define.value) &&
        define.value.find_first_of(", ") == std::string::npos &&
        std::count_if(words.begin(), words.end(), uses) == 1 &&
        defines.size() < std::numeric_limits<DefineSet>::digits) {
      defines.push_back(std::move(define));
    }
  }
  return defines;
}

bool Mentions(absl::string_view bytes, absl::string_view name) {
  const char* end = bytes.data() + bytes.size();
  for (const char* at = bytes.data();
       (at = static_cast<const char*>(memmem(at, end - at, name.data(), name.size()))); ++at) {
    if (at + name.size() == end || !IsNameChar(at[name.size()])) return true;
  }
  return false;
}

bool FitsInMacro(absl::string_view text) {
  const auto plain = [](char c) { return IsNameChar(c) || absl::StrContains(" .,:<>()[]&*+-", c); };
  return !text.empty() && std::all_of(text.begin(), text.end(), plain) &&
         !absl::StrContains(text, "__VA_");
}

}  // namespace cubind
