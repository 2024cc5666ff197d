#pragma once

#include "client/session/session.h"
#include "client/lib/backend.h"

namespace cubind {

class EventCancellation final : public Cancellation {
 public:
  void Cancel() override { canceller.Cancel(); }

  Canceller canceller;
};

class DaemonBackend final : public Backend {
 public:
  explicit DaemonBackend(const ClientOptions& options);

  std::unique_ptr<Cancellation> NewCancellation() override;
  Result Compile(const Request& request, const Target& target,
                 const Cancellation* cancellation) override;
  Expected<Capabilities> GetCapabilities(const Request& request, const Target& target) override;
  Expected<ToolkitInfo> AddToolkit(const std::string& path) override;
  Expected<ToolkitInfo> MatchToolkit(const std::string& library) override;

 private:
  Session session_;
};

}  // namespace cubind
