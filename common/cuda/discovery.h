// Finds CUDA installs: NVIDIA's packages, Debian's, conda's, and NVIDIA's wheels.
#pragma once

#include <string>
#include <vector>

#include "common/cuda/toolkit.h"

namespace cubind {

// The toolkits at `path`, which may be a libnvrtc file, a CUDA root, a Python environment, or any
// folder of a wheel install from site-packages down to `lib`.
std::vector<ToolkitFiles> FindToolkitsAt(const std::string& path);

// Where to look when no toolkit is named, in groups from the most to the least preferred:
// CUDA_HOME, CUDA_PATH, nvcc's root, the usual folders, and wheels.
std::vector<std::vector<std::string>> UsualToolkitPlaces();

}  // namespace cubind
