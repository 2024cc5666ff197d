// One entry point for each parser that takes bytes from outside.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind::fuzz {

struct Target {
  std::string name;
  // Returns whether the parser accepted the input. Aborts if a result breaks its contract.
  bool (*run)(absl::string_view input);
  // Inputs that it accepts.
  std::vector<std::string> seeds;
};

std::vector<Target> Targets();

}  // namespace cubind::fuzz
