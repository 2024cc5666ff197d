#include "engines/nvrtc/plan/nvrtc_options.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"

namespace cubind {
namespace {

enum class Takes {
  kNothing,
  kValue,        // `-name=value`
  kValueOrNext,  // The same, or `-name` and then the value as the next word.
  kValueAnyhow,  // The same, or joined: `-Ivalue`.
};

struct Spelling {
  // Separated by spaces, without dashes. Either one dash or two is accepted here.
  absl::string_view names;
  Takes takes;
  OptionRole role;
  absl::string_view implied_value;
};

using enum OptionRole;
using enum Takes;

constexpr Spelling kSpellings[] = {
    {"I include-path", kValueAnyhow, kIncludeFolder},
    {"D U define-macro undefine-macro", kValueAnyhow, kPlain},
    {"arch gpu-architecture", kValueOrNext, kArch},
    {"std ftz prec-sqrt prec-div fmad dopt builtin-move-forward builtin-initializer-list jtd "
     "jump-table-density version-ident dQ brief-diagnostics brief-diag device-stack-protector",
     kValue, kPlain},
    {"default-device device-as-default-execution-space use_fast_math extra-device-vectorization "
     "restrict minimal w disable-warnings device-int128 device-float128 no-source-include ewp "
     "extensible-whole-program display-error-number err-no no-display-error-number no-err-no "
     "Wreorder",
     kNothing, kPlain},
    {"diag-error diag-warn diag-suppress", kValueOrNext, kPlain},
    {"include pre-include", kValueOrNext, kPreInclude},
    {"frandom-seed", kValue, kRandomSeed},
    {"no-cache", kNothing, kNoCache},
    {"rdc relocatable-device-code", kValue, kRelocatable},
    {"dc device-c", kNothing, kRelocatable, "true"},
    {"dw device-w", kNothing, kRelocatable, "false"},
    {"dlto dlink-time-opt", kNothing, kLto},
    {"lineinfo generate-line-info", kNothing, kLineInfo},
    {"G device-debug", kNothing, kDebug},
    {"maxrregcount", kValue, kMaxRegisters},
    {"Xptxas ptxas-options", kValueOrNext, kPtxas},
    {"Ofc Ofast-compile opt-info optimization-info", kValueOrNext, kTainting},
    {"split-compile modify-stack-limit Werror warning-as-error", kValue, kTainting},
    {"gen-opt-lto no-lineinfo-inlined-at no-lineinfo-ia", kNothing, kTainting},
    {"pch", kNothing, kPrecompiled},
    {"pch-dir pch-verbose pch-messages instantiate-templates-in-pch", kValue, kPrecompiled},
    {"create-pch use-pch time fdevice-time-trace fdevice-syntax-only optix-ir use-bundled-headers "
     "enable-tile Xnvvm Xcudafe Xopt",
     kNothing, kUnsupported},
};

constexpr absl::string_view kSafePtxasOptions =
    "v verbose O O0 O1 O2 O3 opt-level maxrregcount dlcm dscm def-load-cache def-store-cache flcm "
    "fscm force-load-cache force-store-cache warn-spills warn-on-spills warn-lmem-usage "
    "warn-on-local-memory-usage warn-double-usage warn-on-double-precision-use Werror "
    "warning-as-error w disable-warnings regUsageLevel register-usage-level fmad minnctapersm "
    "maxntid allow-expensive-optimizations disable-optimizer-constants disable-optimizer-consts "
    "suppress-stack-size-warning override-directive-values preserve-relocs c compile-only "
    "lineinfo generate-line-info g device-debug";

bool Lists(absl::string_view names, absl::string_view name) {
  if (name.empty() || absl::StrContains(name, ' ')) return false;
  for (size_t at = 0; (at = names.find(name, at)) != absl::string_view::npos; ++at) {
    const size_t end = at + name.size();
    if ((at == 0 || names[at - 1] == ' ') && (end == names.size() || names[end] == ' '))
      return true;
  }
  return false;
}

// `name` for `--name=value` and `-name`.
absl::string_view OptionName(absl::string_view word) {
  if (!absl::ConsumePrefix(&word, "-")) return "";
  absl::ConsumePrefix(&word, "-");
  return word.substr(0, word.find('='));
}

struct Match {
  const Spelling* spelling = nullptr;
  std::optional<absl::string_view> value;
};

Match MatchWord(absl::string_view word) {
  const absl::string_view name = OptionName(word);
  for (const Spelling& spelling : kSpellings) {
    if (Lists(spelling.names, name)) {
      const size_t equals = word.find('=');
      if (equals == absl::string_view::npos) return {&spelling};
      return {&spelling, word.substr(equals + 1)};
    }
    if (spelling.takes == kValueAnyhow && word.size() > 2 && word[0] == '-' &&
        Lists(spelling.names, word.substr(1, 1))) {
      return {&spelling, word.substr(2)};
    }
  }
  return {};
}

// NVRTC builds command lines for its inner tools from values, and splits those again.
bool IsOneWord(absl::string_view value) {
  return !absl::StartsWith(value, "--") && std::all_of(value.begin(), value.end(), [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_+-.,", c);
  });
}

absl::Status CheckPtxasOptions(absl::string_view value) {
  for (const absl::string_view word :
       absl::StrSplit(value, absl::ByAnyChar(", \t"), absl::SkipEmpty())) {
    const bool is_value = std::all_of(word.begin(), word.end(), absl::ascii_isalnum);
    const std::pair<absl::string_view, absl::string_view> sides =
        absl::StrSplit(word, absl::MaxSplits('=', 1));
    if (!is_value && !(Lists(kSafePtxasOptions, OptionName(word)) && IsOneWord(sides.second))) {
      return InvalidRequest("the ptxas option ", Quoted(word),
                            " is not one that cubind knows to be safe; remove it");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckValue(const Option& option) {
  if (option.role == kPtxas) return CheckPtxasOptions(option.value);
  if ((option.role != kMaxRegisters && option.role != kTainting) || IsOneWord(option.value)) {
    return absl::OkStatus();
  }
  return InvalidRequest("the value of ", Quoted(option.words.front()),
                        " must be one word or number; give each option by itself");
}

}  // namespace

absl::StatusOr<std::vector<Option>> ParseOptions(const std::vector<std::string>& words,
                                                 Refusals refusals) {
  std::vector<Option> options;
  options.reserve(words.size());
  for (size_t i = 0; i < words.size(); ++i) {
    const absl::string_view word = absl::StripAsciiWhitespace(words[i]);
    auto [spelling, value] = MatchWord(word);
    if (refusals == Refusals::kLeaveToNvrtc &&
        (spelling == nullptr || spelling->role == kUnsupported || spelling->role == kPtxas)) {
      options.push_back({OptionRole::kTainting, "", {words[i]}});
      continue;
    }
    if (spelling == nullptr) {
      return InvalidRequest("unknown NVRTC option ", Quoted(word),
                            "; remove it, or see NVRTC's list of supported compile options");
    }
    if (spelling->role == kUnsupported) {
      return InvalidRequest("the option ", Quoted(word),
                            " uses files or makes an output that cubind does not serve; remove it");
    }
    Option option{spelling->role, std::string(spelling->implied_value), {words[i]}};
    if (spelling->takes != kNothing && !value) {
      if (spelling->takes == kValue || i + 1 == words.size()) {
        return InvalidRequest("the option ", Quoted(word), " needs a value: write ", word,
                              "=VALUE");
      }
      value = words[++i];
      option.words.push_back(words[i]);
    }
    if (value) option.value = std::string(absl::StripAsciiWhitespace(*value));
    CUBIND_RETURN_IF_ERROR(CheckValue(option));
    options.push_back(std::move(option));
  }
  return options;
}

const Option* FindOption(const std::vector<Option>& options, OptionRole role) {
  const auto found = std::find_if(options.rbegin(), options.rend(),
                                  [&](const Option& option) { return option.role == role; });
  return found == options.rend() ? nullptr : &*found;
}

}  // namespace cubind
