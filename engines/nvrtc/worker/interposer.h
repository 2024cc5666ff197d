#pragma once

#include "engines/nvrtc/worker/virtual_files.h"

namespace cubind {

// While one of these exists, stat, fopen and getcwd are answered by `files` throughout the
// process, and time() is 0, which fixes `__DATE__` and `__TIME__`. At most one may exist.
class Interposer {
 public:
  explicit Interposer(VirtualFiles& files);
  Interposer(const Interposer&) = delete;
  ~Interposer();
};

}  // namespace cubind
