#pragma once

#include "absl/strings/string_view.h"
#include "engines/nvrtc/worker/virtual_files.h"

namespace cubind {

// While one of these exists, stat, fopen and getcwd are answered by `files` throughout the
// process, and time() is 0, which fixes `__DATE__` and `__TIME__`. At most one may exist.
class Interposer {
 public:
  explicit Interposer(VirtualFiles& files);
  Interposer(const Interposer&) = delete;
  ~Interposer();

  // NVRTC warns of unused file-scope names only in the main file. It recognises that file by a
  // strcmp of a declaration's file name, as `#line` has set it, with the program's name. From now
  // on, that strcmp finds `line_name` equal to `program_name`. Both must stay valid meanwhile.
  static void TreatAsMainFile(absl::string_view line_name, absl::string_view program_name);
};

}  // namespace cubind
