#pragma once

#include <vector>

#include "common/base/net/address.h"
#include "server/rpc/options.h"

namespace cubind {

// Refuses to listen beyond the machine without authentication, with tokens in clear, or with part
// of the sandbox missing, unless a flag allows it. Logs what the sandbox lacks.
absl::Status CheckExposure(const DaemonOptions& options, const std::vector<Address>& addresses);

}  // namespace cubind
