#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

// The absolute paths of the caller's files that `reply.reads` names, sorted and without repeats.
std::vector<std::string> FilesRead(const v1::Reply& reply);

// One rule in the syntax that Make, Ninja and CMake's DEPFILE share.
absl::StatusOr<std::string> DepfileText(const std::string& output,
                                        const std::vector<std::string>& inputs);

}  // namespace cubind
