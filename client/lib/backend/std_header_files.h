#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "common/base/files.h"
#include "common/base/paths.h"
#include "engines/nvrtc/plan/std_headers.h"

namespace cubind {

// The standard headers in a temporary folder, for an NVRTC that reads the real disk. Where there
// is no room for them, only a program that includes one fails.
class StdHeaderFiles {
 public:
  StdHeaderFiles() {
    std::error_code ignored;
    std::string name = std::filesystem::temp_directory_path(ignored) / "cubind-std-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) return;
    folder_ = name;
    for (const BuiltInFolder::File& header : StdHeaders().files) {
      WriteFileAtomically(JoinPath(folder_, header.name), header.content).IgnoreError();
    }
  }
  ~StdHeaderFiles() {
    std::error_code ignored;
    if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
  }
  StdHeaderFiles(const StdHeaderFiles&) = delete;
  StdHeaderFiles& operator=(const StdHeaderFiles&) = delete;

  std::string folder() const { return folder_.empty() ? kStdHeaderFolder : folder_; }

 private:
  std::string folder_;
};

}  // namespace cubind
