#pragma once

#include <optional>
#include <string>

#include "engines/nvcc/steps/command_line.h"

namespace cubind::engines::nvcc {

// Lets the host compiler run beside the device optimiser and ptxas. It needs two files from them.
// The stub is complete once cicc's front end is. The other holds the device code as an `asm` block
// that the compiler only passes on, so it gets a stand-in whose block includes the data by name,
// and only the assembler waits. Both guesses are checked afterwards.
class EarlyHostCompile {
 public:
  // Writes the stand-in and marks the stub as pending. Empty if an option could make the object
  // depend on the size of the device code, as -g does.
  static std::optional<EarlyHostCompile> Prepare(const CommandLine& host, const std::string& stub,
                                                 const std::string& fatbinary_line);

  // Replaces fatbinary's command line. It leaves the stand-in alone.
  const std::string& fatbinary_line() const { return fatbinary_line_; }

  bool CanStart() const;
  void OnStart();
  // Call when fatbinary has succeeded, or never will run. Lets the assembler go on.
  void ReleaseData();
  // Call when every step has ended. False if the host compiler did not see the equal of the real
  // files, and must run again.
  bool GuessedRight() const;
  // Puts the real file in the stand-in's place.
  bool RestoreRealFile() const;

 private:
  EarlyHostCompile() = default;

  std::string stub_path_;
  std::string embedded_path_;
  std::string fatbinary_line_;
  std::string frame_;  // The stand-in without its data.
  std::optional<std::string> early_stub_;
  bool released_ = false;
  bool data_fits_ = false;
};

}  // namespace cubind::engines::nvcc
