#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "engines/nvcc/steps/pause.h"

namespace cubind::engines::nvcc {

// Pauses cicc or cudafe++. They read their input with getc. This gives them a file that holds only
// the prefix, and swaps it for a step's whole input when they reach its end.
class PausedFrontEnd {
 public:
  PausedFrontEnd(const StepOrder& order, UniqueFd requests, std::string input_path, int input);

  bool resumed() const { return pause_.resumed(); }

  // Stands for fopen until the step is resumed.
  FILE* Open(const char* path, const char* mode);
  // Call when getc is about to return EOF. Returns what it is to return instead.
  int AtEndOfFile(FILE* stream);

 private:
  Pause pause_;
  const std::string input_path_;
  UniqueFd prefix_;
  // The input is opened a second time to quote an earlier line in a message.
  struct OpenCopy {
    int fd;
    UniqueFd file;
  };
  std::vector<OpenCopy> copies_;
};

}  // namespace cubind::engines::nvcc
