#pragma once

#include "server/ahead/job_tracker.h"
#include "server/artifacts/turns.h"
#include "server/compile/call.h"
#include "server/compile/statistics.h"
#include "server/rpc/activity.h"
#include "server/rpc/router.h"

namespace cubind {

// compiler.proto describes each call.
class Service final : public Router {
 public:
  using Observer = std::function<void(const ServedRequest&)>;

  Service(const DaemonOptions& options, Compiler& compiler, Observer observe, Activity& activity);

 private:
// Overrides gRPC's generated method to call the handler of the same name, below.
#define CUBIND_ROUTE(Method, access)                                           \
  grpc::Status Method(grpc::ServerContext* context, Stream* stream) override { \
    return Route(*context, *stream, Access::access, &Service::Method);         \
  }
  CUBIND_ROUTE(Compile, kAnyone)
  CUBIND_ROUTE(CompileStream, kAnyone)
  CUBIND_ROUTE(ArtifactStream, kAnyone)
  CUBIND_ROUTE(Remember, kAnyone)
  CUBIND_ROUTE(Capabilities, kAnyone)
  CUBIND_ROUTE(Stats, kAnyone)
  CUBIND_ROUTE(CountUncached, kAnyone)
  CUBIND_ROUTE(RecentMisses, kAnyone)
  CUBIND_ROUTE(ClearMemory, kOwner)
  CUBIND_ROUTE(AddToolkit, kAddsToolkits)
  CUBIND_ROUTE(Flush, kAnyone)
  CUBIND_ROUTE(Stop, kOwner)
#undef CUBIND_ROUTE

  absl::Status Compile(RpcCall& rpc, const v1::Request& request, v1::Reply& reply);
  absl::Status CompileStream(RpcCall& rpc);
  absl::Status ArtifactStream(RpcCall& rpc);
  absl::Status Remember(RpcCall& rpc, const v1::RememberRequest& request, v1::RememberReply& reply);
  absl::Status Capabilities(RpcCall& rpc, const v1::CapabilitiesRequest& request,
                            v1::CapabilitiesReply& reply);
  absl::Status Stats(RpcCall& rpc, const v1::StatsRequest& request, v1::StatsReply& reply);
  absl::Status CountUncached(RpcCall& rpc, const v1::UncachedCalls& request,
                             v1::CountUncachedReply& reply);
  absl::Status RecentMisses(RpcCall& rpc, const v1::RecentMissesRequest& request,
                            v1::RecentMissesReply& reply);
  absl::Status ClearMemory(RpcCall& rpc, const v1::ClearMemoryRequest& request,
                           v1::ClearMemoryReply& reply);
  absl::Status AddToolkit(RpcCall& rpc, const v1::AddToolkitRequest& request,
                          v1::ToolkitInfo& reply);
  absl::Status Flush(RpcCall& rpc, const v1::FlushRequest& request, v1::FlushReply& reply);
  absl::Status Stop(RpcCall& rpc, const v1::StopRequest& request, v1::StopReply& reply);

  static absl::Status Draining() { return Unavailable("the daemon is stopping"); }
  // The reply to the request in `bytes`, which may be a refusal to read it.
  absl::StatusOr<v1::Reply> ServeOnStream(RpcCall& rpc, grpc::ByteBuffer& bytes, Caller& caller);
  v1::Reply CompileFor(const RpcCall& rpc, const v1::Request& request, Caller& caller);
  std::chrono::milliseconds RetryAfter() const override {
    return TimeToRetry(compiler_.services());
  }

  const DaemonOptions& options_;
  Compiler& compiler_;
  const Observer observe_;
  Activity& activity_;
  Turns turns_{options_.compile_timeout};
  JobTracker jobs_{compiler_};
};

}  // namespace cubind
