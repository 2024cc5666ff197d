#pragma once

#include <string>

#include "common/base/status.h"
#include "cubind/v1/worker.pb.h"

namespace cubind {

// Makes a fatbin with `packer`, the path of libnvfatbin or of the fatbinary program.
absl::StatusOr<v1::Entry> Pack(const std::string& packer, const v1::PackJob& job);

}  // namespace cubind
