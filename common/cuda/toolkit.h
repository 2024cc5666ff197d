#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/digest.h"

namespace cubind {

// Where the parts of one CUDA install are. Empty means that the part was not found.
struct ToolkitFiles {
  std::string nvrtc;
  std::string builtins;
  std::vector<std::string> include_folders;
  std::string nvjitlink;
  std::string cudadevrt;
  // libnvfatbin, or else the fatbinary program.
  std::string packer;
};

// One NVRTC install that has passed its probe. Immutable.
struct Toolkit {
  ToolkitFiles files;
  // Of the library and its builtins alone, so that pip's copy equals a container image's.
  Digest digest;
  // 13000 for 13.0.
  int version = 0;
  // Compute capabilities times ten, rising.
  std::vector<int> archs;
  bool knows_no_cache = false;
  bool knows_random_seed = false;
  // Whether it has passed the probe for prefix reuse.
  bool resumes = false;
};

using ToolkitPtr = std::shared_ptr<const Toolkit>;
// In order of preference.
using Toolkits = std::vector<ToolkitPtr>;

}  // namespace cubind
