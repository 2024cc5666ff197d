#pragma once

#include <chrono>
#include <string>

#include "common/base/status.h"
#include "cubind/v1/request.pb.h"
#include "server/rpc/served_request.h"

namespace cubind {

// Makes the default logger write one JSON object on each line.
void LogAsJson();

// One line: at info level for a compile or a failure, and at debug level for a hit.
void LogRequest(const ServedRequest& served);

}  // namespace cubind
