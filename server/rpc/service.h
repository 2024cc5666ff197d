#pragma once

#include "server/rpc/activity.h"
#include "server/rpc/engine.h"
#include "server/rpc/router.h"

namespace cubind {

// compiler.proto describes each call.
class Service final : public Router {
 public:
  Service(const DaemonOptions& options, Engine& engine, Activity& activity);

 private:
  absl::Status Compile(Visit& visit, const v1::Request& request, v1::Reply& reply);
  absl::Status CompileStream(Visit& visit);
  absl::Status Capabilities(Visit& visit, const v1::CapabilitiesRequest& request,
                            v1::CapabilitiesReply& reply);
  absl::Status Stats(Visit& visit, const v1::StatsRequest& request, v1::StatsReply& reply);
  absl::Status RecentMisses(Visit& visit, const v1::RecentMissesRequest& request,
                            v1::RecentMissesReply& reply);
  absl::Status ClearMemory(Visit& visit, const v1::ClearMemoryRequest& request,
                           v1::ClearMemoryReply& reply);
  absl::Status AddToolkit(Visit& visit, const v1::AddToolkitRequest& request,
                          v1::ToolkitInfo& reply);
  absl::Status Flush(Visit& visit, const v1::FlushRequest& request, v1::FlushReply& reply);
  absl::Status Stop(Visit& visit, const v1::StopRequest& request, v1::StopReply& reply);

  // The reply to the request in `bytes`, which may be a refusal to read it.
  absl::StatusOr<v1::Reply> ServeOnStream(Visit& visit, grpc::ByteBuffer& bytes, Caller& caller);
  v1::Reply CompileFor(const Visit& visit, const v1::Request& request, Caller& caller);
  std::chrono::milliseconds RetryAfter() const override { return engine_.RetryAfter(); }

  const DaemonOptions& options_;
  Engine& engine_;
  Activity& activity_;
};

}  // namespace cubind
