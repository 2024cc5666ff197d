// What the fuzz targets share.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <string>

#include "common/base/files.h"
#include "common/base/unique_fd.h"

namespace cubind::fuzz {

inline void Require(bool holds) {
  if (!holds) std::abort();
}

class MemoryFile {
 public:
  explicit MemoryFile(absl::string_view content) : fd_(memfd_create("input", MFD_CLOEXEC)) {
    Require(WriteAll(fd_.get(), content));
  }
  std::string path() const { return absl::StrCat("/proc/self/fd/", fd_.get()); }

 private:
  UniqueFd fd_;
};

inline std::string Sample(const std::string& name) {
  return ReadFile(CUBIND_SAMPLES "/" + name).value();
}

}  // namespace cubind::fuzz
