#include "engines/nvcc/plan/host_options.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/cuda/option_words.h"

namespace cubind::engines::nvcc {
namespace {

// After `-f` or `-fno-`. Many others read or write files, as -fplugin and -fprofile-use do.
constexpr absl::string_view kSafeFeatures =
    "PIC pic PIE pie visibility visibility-inlines-hidden openmp openmp-simd concepts coroutines "
    "exceptions rtti strict-aliasing strict-overflow wrapv permissive signed-char unsigned-char "
    "omit-frame-pointer stack-protector stack-protector-strong stack-protector-all "
    "stack-clash-protection "
    "cf-protection function-sections data-sections plt semantic-interposition common builtin "
    "inline "
    "inline-functions unroll-loops tree-vectorize fast-math math-errno trapping-math "
    "finite-math-only "
    "fp-contract gnu-unique threadsafe-statics sized-deallocation aligned-new char8_t "
    "asynchronous-unwind-tables unwind-tables delete-null-pointer-checks message-length "
    "diagnostics-color diagnostics-show-option max-errors template-depth template-backtrace-limit "
    "constexpr-depth constexpr-ops-limit constexpr-loop-limit abi-version lax-vector-conversions "
    "ext-numeric-literals schedule-insns schedule-insns2";

}  // namespace

bool IsSafeHostOption(absl::string_view word) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("_=.+-", c); };
  if (!std::ranges::all_of(word, plain) || !absl::ConsumePrefix(&word, "-") || word.empty())
    return false;
  const absl::string_view name = word.substr(0, word.find('='));
  switch (word.front()) {
    case 'f':
      return Lists(kSafeFeatures, absl::StripPrefix(name.substr(1), "no-"));
    case 'm':
      return !absl::StrContains(word, "native");
    case 'D':
    case 'U':
      return word.size() > 1;
    case 'W':
    case 'O':
      return true;
    default:
      return Lists(
          "w g g0 g1 g2 g3 ggdb ggdb3 gdwarf-4 gdwarf-5 std pthread pipe pedantic pedantic-errors "
          "rdynamic",
          name);
  }
}

}  // namespace cubind::engines::nvcc
