// Which of NVIDIA's wheels has a part that a toolkit lacks.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

// If `log` says that one of CUDA's own headers was not found: what to install, as a clause to
// append to the error's message. Otherwise empty. `toolkit` is a version such as `13.0`.
std::string MissingHeaderHint(absl::string_view log, absl::string_view toolkit);

// `nvidia-nvjitlink` for `nvjitlink`, with the suffix that wheels for CUDA 12 have.
std::string WheelName(absl::string_view part, int cuda_version);

}  // namespace cubind
