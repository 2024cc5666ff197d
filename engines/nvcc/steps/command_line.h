#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cubind::engines::nvcc {

// The command line of one of nvcc's steps.
class CommandLine {
 public:
  enum class Kind {
    kPreprocessor,
    kHostFrontEnd,    // cudafe++
    kDeviceCompiler,  // cicc: a front end, and then the optimiser
    kPtxas,
    kFatbinary,
    kOther,
  };

  explicit CommandLine(std::vector<std::string> words) : words_(std::move(words)) {}
  // Splits what nvcc gives to the shell. Variables are not expanded.
  static CommandLine FromShell(std::string_view line);

  const std::vector<std::string>& words() const { return words_; }
  std::string_view program() const;
  Kind kind() const;
  bool Has(std::string_view word) const;
  // From `option VALUE` or `option=VALUE`. Empty if the option is absent.
  std::string Value(std::string_view option) const;
  // nvcc and gcc put the input just before `-o`, or last.
  std::string input() const;
  // The files that it writes, but for the module id.
  std::vector<std::string> outputs() const;

 private:
  std::vector<std::string> words_;
};

}  // namespace cubind::engines::nvcc
