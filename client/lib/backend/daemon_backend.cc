#include "client/lib/backend/daemon_backend.h"

#include "client/session/toolkit_match.h"
#include "client/lib/backend/convert.h"
#include "common/plan/error_kind.h"
#include "common/base/flags/values.h"
#include "common/base/process.h"

namespace cubind {
namespace {

uint64_t ClientCacheBytes() {
  constexpr uint64_t kUsual = uint64_t{64} << 20;
  return ParseBytes(GetEnv("CUBIND_CLIENT_CACHE_SIZE")).value_or(kUsual);
}

}  // namespace

DaemonBackend::DaemonBackend(const ClientOptions& options)
    : session_({.address = options.address,
                .allow_read = options.allow_read,
                .silence_limit = options.silence_limit,
                .credentials = options.credentials,
                .cache_bytes = ClientCacheBytes()}) {}

std::unique_ptr<Cancellation> DaemonBackend::NewCancellation() {
  return std::make_unique<EventCancellation>();
}

Result DaemonBackend::Compile(const Request& request, const Target& target,
                              const Cancellation* cancellation) {
  CallOptions call;
  if (cancellation != nullptr) {
    call.canceller = &static_cast<const EventCancellation*>(cancellation)->canceller;
  }
  const std::string folder = AbsolutePath(request.working_directory);
  v1::Request message = ToMessage(request, target);
  message.set_working_directory(folder);
  return FromMessage(session_.Compile(std::move(message), call), folder);
}

Expected<Capabilities> DaemonBackend::GetCapabilities(const Request& request,
                                                      const Target& target) {
  v1::CapabilitiesReply reply;
  const absl::Status status =
      session_.Call("Capabilities", ToCapabilitiesMessage(request, target), &reply);
  if (!status.ok()) return FromMessage(ToError(status));
  return FromMessage(reply);
}

Expected<ToolkitInfo> DaemonBackend::AddToolkit(const std::string& path) {
  const absl::StatusOr<v1::ToolkitInfo> toolkit = session_.AddToolkit(path);
  if (!toolkit.ok()) return FromMessage(ToError(toolkit.status()));
  return FromMessage(*toolkit);
}

Expected<ToolkitInfo> DaemonBackend::MatchToolkit(const std::string& library) {
  const absl::StatusOr<v1::ToolkitInfo> toolkit = cubind::MatchToolkit(session_, library);
  if (!toolkit.ok()) return FromMessage(ToError(toolkit.status()));
  return FromMessage(*toolkit);
}

}  // namespace cubind
