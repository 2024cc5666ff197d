#pragma once

#include <csignal>
#include <cstdio>
#include <string>

#include "engines/nvcc/steps/pause.h"

namespace cubind::engines::nvcc {

// Pauses `cc1plus -E`. It reads the main source whole into a buffer, and lexes that line by line.
// This places the buffer so that the prefix ends with a page, and makes the pages after it
// unreadable. The fault on touching them is the pause: by then the preprocessor has finished the
// last #include, and has seen no byte of the rest. A resumed child writes its own rest into those
// pages, followed by a line of blanks. A process can have only one.
//
// Padding the prefix instead would be wrong: gcc miscounts the lines after a long #include line.
class PausedPreprocessor {
 public:
  PausedPreprocessor(const StepOrder& order, UniqueFd requests, std::string source_path, int source,
                     std::string output_path);

  // These stand for open, fopen and read.
  int Open(const char* path, int flags, mode_t mode);
  FILE* OpenStream(const char* path, const char* mode);
  ssize_t Read(int fd, void* buffer, size_t size);

  // The buffer for the source if that is what malloc is being asked for, or else null.
  void* Allocate(size_t size);
  bool Owns(const void* memory) const { return memory == buffer_; }

 private:
  size_t SourceSize() const;
  void OnFault(const char* address);

  Pause pause_;
  const std::string source_path_;
  const std::string output_path_;
  std::string prefix_;
  int source_fd_ = -1;
  int output_fd_ = -1;
  char* buffer_ = nullptr;
  bool filled_ = false;
  struct sigaction compilers_handler_ {};
};

}  // namespace cubind::engines::nvcc
