#pragma once

#include "raw_compiler.grpc.pb.h"
#include "server/ahead/job_tracker.h"
#include "server/compile/call.h"
#include "server/rpc/activity.h"
#include "server/rpc/admission.h"

namespace cubind {

inline constexpr char kServiceName[] = "cubind.v1.Compiler";

// compiler.proto describes each call. A typed gRPC service would parse a message before its size
// could be judged, so the base class is generated with each method as a stream of bytes (see
// proto/CMakeLists.txt). Clients see no difference on the wire.
class Service final : public v1::Compiler::Service {
 public:
  using Observer = std::function<void(const ServedRequest&)>;

  Service(const DaemonOptions& options, Compiler& compiler, Observer observe, Activity& activity)
      : options_(options), compiler_(compiler), observe_(std::move(observe)), activity_(activity) {}

  Admission& admission() { return admission_; }
  void ShareSequences() {
    if (!options_.shared.urls.empty()) jobs_.ShareSequences();
  }
  // `listener` is called at the end of each Flush. Set it before the server starts.
  void OnFlush(std::function<void()> listener) { on_flush_ = std::move(listener); }

 private:
// Overrides gRPC's generated method to call the handler of the same name, below.
#define CUBIND_ROUTE(Method, access)                                                \
  grpc::Status Method(grpc::ServerContext* context, Stream* stream) override {      \
    RpcCall rpc{*context, *stream};                                                 \
    const absl::Status admitted = admission_.Admit(rpc, Admission::Access::access); \
    return Finish(rpc, admitted.ok() ? Serve(rpc, &Service::Method) : admitted);    \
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

  // A streaming method reads and writes its own messages.
  absl::Status Serve(RpcCall& rpc, absl::Status (Service::*handler)(RpcCall&)) {
    return (this->*handler)(rpc);
  }
  template <typename Request, typename Reply>
  absl::Status Serve(RpcCall& rpc,
                     absl::Status (Service::*handler)(RpcCall&, const Request&, Reply&)) {
    grpc::ByteBuffer bytes;
    if (!rpc.stream.Read(&bytes)) return Cancelled("the client left");
    Request request;
    CUBIND_RETURN_IF_ERROR(admission_.CheckAndParse(rpc, bytes, request));
    Reply reply;
    CUBIND_RETURN_IF_ERROR((this->*handler)(rpc, request, reply));
    WriteMessage(rpc.stream, reply, /*last=*/true);
    return absl::OkStatus();
  }
  grpc::Status Finish(RpcCall& rpc, const absl::Status& status) const;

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
  // Counts and logs a reply.
  void Report(const RpcCall& rpc, const v1::Request& request, v1::Reply& reply,
              std::chrono::duration<double> time);

  const DaemonOptions& options_;
  Compiler& compiler_;
  const Observer observe_;
  std::function<void()> on_flush_;
  Activity& activity_;
  Admission admission_{options_};
  JobTracker jobs_{compiler_};
};

void LogRefusal(const RpcCall& rpc, absl::string_view cause);

}  // namespace cubind
