#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "engines/nvcc/steps/command_line.h"
#include "engines/nvcc/steps/early_host_compile.h"
#include "engines/nvcc/steps/io.h"

namespace cubind::engines::nvcc {

// Runs nvcc's steps side by side, inside nvcc. nvcc gives its steps to `system` one at a time.
// Those that are known are put off and reported as done. They run, each as soon as its inputs
// allow, when nvcc comes to an unknown step or touches a file. Their messages are printed in nvcc's
// order, up to the first step that fails.
class Schedule {
 public:
  // A step may wait for a later one while it runs, so two can always run.
  explicit Schedule(int cores) : cores_(std::max(cores, 2)) {}

  // Stands for `system`.
  int System(const std::string& line);
  // Runs the steps that were put off. Returns the status of the first that failed, or 0.
  int Flush();

 private:
  struct Step {
    std::string line;
    CommandLine command;
    Messages messages;
    std::vector<size_t> after;     // The steps that must have ended before it starts.
    std::optional<size_t> beside;  // The step that writes its module id, and must have started.
    bool early = false;            // It is the early host compile.
    pid_t pid = 0;
    std::optional<int> status;
  };

  void Add(const std::string& line, CommandLine command);
  bool AddEarlyHostCompile(const std::string& line, const CommandLine& command);
  bool CanStart(const Step& step) const;
  void Start(Step& step);
  void End(Step& step, int status);
  // Reaps what has ended and starts what can start. False once nothing runs.
  bool Advance();

  const int cores_;
  std::vector<Step> steps_;
  std::optional<EarlyHostCompile> early_host_;
};

}  // namespace cubind::engines::nvcc
