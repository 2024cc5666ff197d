// One request, from its arrival to its reply.
#pragma once

#include <chrono>
#include <string>

#include "common/plan/key.h"
#include "common/base/status.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

// The client's end of a call. Thread-safe: the parts of a request run side by side.
class Caller {
 public:
  virtual ~Caller() = default;

  // One round trip.
  virtual absl::StatusOr<v1::Answer> Ask(const v1::Question& question) = 0;
  // Fails once the client has left. Called often during every wait.
  virtual absl::Status Check() = 0;
  // Whether the client has matched this Lookup set during the call, and so need not be sent it.
  virtual bool Holds(const Digest& /*set*/) { return false; }
};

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

}  // namespace cubind
