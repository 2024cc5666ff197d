#pragma once

#include <cstddef>

#include "absl/strings/string_view.h"

// Where a step's input is cut. Both functions return 0 if it has no prefix worth a pause. A paused
// step has read no byte past the cut, so a poor cut costs time and never changes an output.

namespace cubind::engines::nvcc {

// For the preprocessor: through the last #include that only comments and directives precede.
size_t SourcePrefixLength(absl::string_view source);

// For a front end: up to the last line marker before the main source's first line of code.
size_t PreprocessedPrefixLength(absl::string_view text);

}  // namespace cubind::engines::nvcc
