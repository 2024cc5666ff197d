// Files of secrets are read at each use, so they can be replaced while the daemon runs. No error
// quotes a secret.
#pragma once

#include <string>

#include "common/base/status.h"

namespace cubind {

// A file of one line. Space around it is dropped.
absl::StatusOr<std::string> ReadSecret(const std::string& path);

}  // namespace cubind
