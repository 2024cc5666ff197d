// From a request's targets and format to the list of code that its image will hold.
#pragma once

#include <optional>
#include <vector>

#include "common/plan/limits.h"
#include "common/plan/target_choice.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

struct TargetList {
  // Unspecified only for a verbatim request, whose image is whatever NVRTC makes.
  v1::Format format = v1::FORMAT_UNSPECIFIED;
  // One for each piece of the image. A verbatim request with no arch has arch number 0.
  std::vector<Selection> selections;
  // The same for the reply, dropped targets included.
  std::vector<v1::Choice> choices;
};

// What the compiler's own options say about the targets.
struct TargetOptions {
  std::optional<std::string> arch;
  bool lto = false;
  bool relocatable = false;
};

absl::StatusOr<TargetList> ChooseTargets(const v1::Request& request, const TargetOptions& options,
                                         const Tools& toolkits, const Limits& limits);

}  // namespace cubind
