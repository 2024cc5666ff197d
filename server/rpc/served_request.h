#pragma once

#include <chrono>

#include "absl/strings/string_view.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

// What the metrics and the log are told of each request.
struct ServedRequest {
  const v1::Request& request;
  // Its request_id must be set.
  const v1::Reply& reply;
  absl::string_view tenant;
  absl::string_view client;
  std::chrono::duration<double> time;
};

}  // namespace cubind
