// Threading: a request runs on the thread that brought it, from the first look in the cache to the
// reply, and blocks while it waits for its client, a Flight or a worker. A request of several Steps
// adds threads of its own. No lock is held across a wait.
#pragma once

#include "server/compile/tenants.h"
#include "server/compile/tools.h"

namespace cubind {

// The service, without gRPC.
class Compiler {
 public:
  Compiler(const Machine& machine, Tenants& tenants) : machine_(machine), tenants_(tenants) {}

  // Any failure is in Reply.error.
  v1::Reply Compile(const Call& call);

  v1::CapabilitiesReply Capabilities(const v1::CapabilitiesRequest& request);

  absl::StatusOr<v1::RecentMissesReply> RecentMisses(const v1::RecentMissesRequest& request,
                                                     const Tenant& tenant, Caller& caller);

  // Adds the tenant's slowest and most-missed kernels.
  void ReportKernels(const Tenant& tenant, v1::StatsReply& stats) {
    const absl::StatusOr<Workspace*> workspace = tenants_.WorkspaceOf(tenant);
    if (workspace.ok()) (*workspace)->kernel_costs().Report(stats);
  }

 private:
  absl::StatusOr<v1::Reply> TryCompile(const Call& call);

  const Machine machine_;
  Tenants& tenants_;
  Tools tools_;
};

v1::ToolkitInfo Describe(const Toolkit& toolkit);

}  // namespace cubind
