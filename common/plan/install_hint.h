// Which of NVIDIA's packages has a part that a toolkit lacks.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "common/cuda/tool.h"

namespace cubind {

inline constexpr char kCudaTooOld[] = "CUDA 11 is too old; cubind needs CUDA 12 or later";

// The header that `log` says was not found, or empty.
absl::string_view MissingHeaderIn(absl::string_view log);

// If that is one of CUDA's own headers: what to install beside the Tool, as a clause for the
// error's message. Otherwise empty.
std::string MissingHeaderHint(absl::string_view log, const Tool& tool);

// `nvidia-nvjitlink` for `nvjitlink`, with the suffix that wheels for CUDA 12 have.
std::string WheelName(absl::string_view part, int cuda_version);

}  // namespace cubind
