// One request, from its arrival to its reply.
#pragma once

#include <chrono>
#include <string>

#include "absl/strings/string_view.h"
#include "common/base/status.h"
#include "common/plan/key.h"
#include "cubind/v1/request.pb.h"
#include "server/lookup/caller.h"

namespace cubind {

struct Call {
  const v1::Request& request;
  Caller& caller;
  Tenant tenant;
  // Workers are shared fairly between clients, which are processes or connections.
  std::string client;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();

  // Fails once the client has left or the request's time is up.
  absl::Status Check() const {
    const std::chrono::milliseconds timeout(request.timeout_ms());
    if (timeout.count() > 0 && std::chrono::steady_clock::now() - start > timeout) {
      return Timeout("the request passed its own time limit of ", timeout.count(), " ms");
    }
    return caller.Check();
  }
};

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
