#pragma once

#include <chrono>
#include <string>

#include "common/base/status.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

// Makes the default logger write one JSON object on each line.
void LogAsJson();

// Returns the client's request id if it is safe to log, or else a new random id.
std::string RequestIdFrom(absl::string_view given);

struct ServedRequest {
  const v1::Request& request;
  // Its request_id must be set.
  const v1::Reply& reply;
  absl::string_view tenant;
  absl::string_view client;
  std::chrono::duration<double> time;
};

// One line: at info level for a compile or a failure, and at debug level for a hit.
void LogRequest(const ServedRequest& served);

}  // namespace cubind
