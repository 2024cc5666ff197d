#pragma once

#include "cubind/v1/request.pb.h"
#include "server/compile/call.h"

namespace cubind {

// Makes the default logger write one JSON object on each line.
void LogAsJson();

// One line: at info level for a compile or a failure, and at debug level for a hit.
void LogRequest(const ServedRequest& served);

}  // namespace cubind
