#pragma once

// Steps that overlap mark a file as pending while it is not yet fit to read. The mark is a second
// file, so that it also reaches a step that was resumed in another process.

#include <unistd.h>

#include <string>

#include "engines/nvcc/steps/io.h"

namespace cubind::engines::nvcc {

// The file from which the assembler reads the device code of an early host compile.
constexpr char kLateDataSuffix[] = ".late.s";

inline bool MarkPending(const std::string& path) { return WritePath(path + ".pending", ""); }
inline void MarkReady(const std::string& path) { CUBIND_NEXT(unlink)((path + ".pending").c_str()); }
inline bool IsPending(const std::string& path) {
  return access((path + ".pending").c_str(), F_OK) == 0;
}

inline void WaitBriefly() { usleep(4000); }

}  // namespace cubind::engines::nvcc
