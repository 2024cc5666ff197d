#pragma once

#include "client/fallback_policy.h"
#include "client/lib/backend/daemon_backend.h"

namespace cubind {

// Asks the daemon, and compiles in this process when that fails. ClientOptions::fallback.
class FallbackBackend final : public Backend {
 public:
  explicit FallbackBackend(const ClientOptions& options) : daemon_(options) {}

  std::unique_ptr<Cancellation> NewCancellation() override { return daemon_.NewCancellation(); }
  Result Compile(const Request& request, const Target& target,
                 const Cancellation* cancellation) override;
  Expected<Capabilities> GetCapabilities(const Request& request, const Target& target) override {
    return daemon_.GetCapabilities(request, target);
  }
  Expected<ToolkitInfo> AddToolkit(const std::string& path) override {
    return daemon_.AddToolkit(path);
  }
  Expected<ToolkitInfo> MatchToolkit(const std::string& library) override {
    return daemon_.MatchToolkit(library);
  }

 private:
  DaemonBackend daemon_;
  FallbackPolicy policy_;
};

}  // namespace cubind
