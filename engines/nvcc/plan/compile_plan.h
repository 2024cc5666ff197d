#pragma once

#include "common/plan/build.h"
#include "engines/nvcc/plan/options.h"

namespace cubind::engines::nvcc {

// The Plan for a call of nvcc as a program made it. Every file is the client's.
absl::StatusOr<Plan> PlanCommand(const Build& build, const std::vector<Option>& options);

// The Plan for one source and arch of a request that names the nvcc engine. The toolkit's and the
// system's headers are the daemon's.
absl::StatusOr<Plan> PlanSource(const v1::Request& request, const std::vector<Option>& options,
                                const Program& program, const Selection& selection);

// The archs of `-arch`, or else of `-code` and `-gencode`, as one list.
std::optional<std::string> ArchsOf(const std::vector<Option>& options);

// Whether the code will be linked with other device code.
bool IsRelocatable(const std::vector<Option>& options);

}  // namespace cubind::engines::nvcc
