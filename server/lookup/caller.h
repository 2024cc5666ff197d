#pragma once

#include "common/base/digest.h"
#include "common/base/status.h"
#include "cubind/v1/lookup.pb.h"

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

}  // namespace cubind
