#pragma once

#include <chrono>
#include <string>

#include "common/base/status.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

// Makes the default logger write one JSON object on each line.
void LogAsJson();

// `given` if it is fit for a log, or else a new one.
std::string RequestIdFrom(absl::string_view given);

struct ServedRequest {
  const v1::Request& request;
  // With its request_id.
  const v1::Reply& reply;
  absl::string_view tenant;
  absl::string_view client;
  std::chrono::duration<double> time;
};

// One line: at info level for a compile or a failure, and at debug level for a hit.
void LogRequest(const ServedRequest& served);

}  // namespace cubind
