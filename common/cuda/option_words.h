// The words of a command line for NVRTC, nvcc or ptxas.
#pragma once

#include "absl/strings/string_view.h"

namespace cubind {

// Whether `name` is among `names`, which spaces separate.
bool Lists(absl::string_view names, absl::string_view name);

// `name` for `--name=value` and `-name`. Empty for a word that is no option.
absl::string_view OptionName(absl::string_view word);

// NVIDIA's compilers build command lines for their inner tools from values, and split those again.
// This says whether a value stays one harmless word when they do.
bool IsOneWord(absl::string_view value);

}  // namespace cubind
