// From a request's targets and format to the list of code that its image will hold.
#pragma once

#include <vector>

#include "engines/nvrtc/plan/nvrtc_options.h"
#include "common/plan/limits.h"
#include "common/plan/target_choice.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

struct Lineup {
  // Unspecified only for a verbatim request, whose image is whatever NVRTC makes.
  v1::Format format = v1::FORMAT_UNSPECIFIED;
  // One for each piece of the image. A verbatim request with no arch has arch number 0.
  std::vector<Selection> selections;
  // The same for the reply, dropped targets included.
  std::vector<v1::Choice> choices;
};

absl::StatusOr<Lineup> ChooseLineup(const v1::Request& request, const std::vector<Option>& options,
                                    const Toolkits& toolkits, const Limits& limits);

}  // namespace cubind
