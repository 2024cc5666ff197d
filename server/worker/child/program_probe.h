#pragma once

#include <string>

#include "internal/worker.pb.h"

namespace cubind {

// Asks one of NVIDIA's programs for its version and, with `archs_option`, for its archs.
internal::Hello DescribeProgram(const std::string& program, const std::string& archs_option);

}  // namespace cubind
