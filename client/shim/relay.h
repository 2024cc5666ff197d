// Sends jobs to the daemon, to be compiled by the same NVRTC as the program's own.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "client/fallback_policy.h"
#include "client/shim/job.h"
#include "cubind/client.h"

namespace cubind::shim {

// Thread-safe, and usable after fork().
class Relay {
 public:
  // Polled during a compile, on the caller's thread. May be empty.
  using IsCancelled = std::function<bool()>;

  Relay();

  // Result::outputs has the cubin, the PTX and the LTO-IR. After the daemon has failed, this fails
  // at once for a while.
  Result Compile(const Job& job, const IsCancelled& is_cancelled);

  // Call when a job that failed in this way is compiled in process instead.
  void FellBack(const Error& cause) { policy_.FellBack(cause); }

 private:
  // What Request::toolkit must be for `library`.
  Expected<std::string> PinFor(const std::string& library);
  void Unpin(const std::string& library);
  Result Send(const Job& job, const IsCancelled& is_cancelled);

  const Client client_;
  FallbackPolicy policy_;
  std::map<std::string, std::string> pins_;  // By library. Under LockTables().
};

}  // namespace cubind::shim
