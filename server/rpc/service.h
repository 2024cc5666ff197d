#pragma once

#include "cubind/v1/compiler.grpc.pb.h"
#include "server/rpc/activity.h"
#include "server/rpc/callers.h"
#include "server/rpc/engine.h"
#include "server/rpc/peer.h"

namespace cubind {

// compiler.proto describes each call.
class Service final : public v1::Compiler::Service {
 public:
  Service(const DaemonOptions& options, Engine& engine, Activity& activity)
      : options_(options), engine_(engine), activity_(activity) {}

  grpc::Status Compile(grpc::ServerContext* context, const v1::Request* request,
                       v1::Reply* reply) override;
  grpc::Status CompileStream(grpc::ServerContext* context, Stream* stream) override;
  grpc::Status Capabilities(grpc::ServerContext* context, const v1::CapabilitiesRequest* request,
                            v1::CapabilitiesReply* reply) override;
  grpc::Status Stats(grpc::ServerContext* context, const v1::StatsRequest* request,
                     v1::StatsReply* reply) override;
  grpc::Status RecentMisses(grpc::ServerContext* context, const v1::RecentMissesRequest* request,
                            v1::RecentMissesReply* reply) override;
  grpc::Status ClearMemory(grpc::ServerContext* context, const v1::ClearMemoryRequest* request,
                           v1::ClearMemoryReply* reply) override;
  grpc::Status AddToolkit(grpc::ServerContext* context, const v1::AddToolkitRequest* request,
                          v1::ToolkitInfo* reply) override;
  grpc::Status Stop(grpc::ServerContext* context, const v1::StopRequest* request,
                    v1::StopReply* reply) override;

 private:
  enum class Right { kAnyone, kOwner };
  using Handler = std::function<absl::Status(const Peer&)>;

  // Runs `handler` if the caller has the right.
  grpc::Status Admit(grpc::ServerContext& context, Right right, const Handler& handler) const;
  v1::Reply CompileFor(const Peer& peer, const v1::Request& request, Caller& caller);

  const DaemonOptions& options_;
  Engine& engine_;
  Activity& activity_;
};

}  // namespace cubind
