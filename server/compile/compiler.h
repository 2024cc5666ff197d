// Threading: a request runs on the thread that brought it, from the first look in the cache to the
// reply, and blocks while it waits for its client, a Flight or a worker. A request of several Steps
// adds threads of its own. No lock is held across a wait.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/compile/tools.h"
#include "server/compile/workspace.h"

namespace cubind {

// The service, without gRPC.
class Compiler {
 public:
  Compiler(const Machine& machine, std::vector<Tier> tiers)
      : machine_(machine), tiers_(std::move(tiers)) {}

  // Any failure is in Reply.error.
  v1::Reply Compile(const Call& call);

  v1::CapabilitiesReply Capabilities(const v1::CapabilitiesRequest& request);

  absl::StatusOr<v1::RecentMissesReply> RecentMisses(const v1::RecentMissesRequest& request,
                                                     const Tenant& tenant, Caller& caller);

 private:
  absl::StatusOr<v1::Reply> TryCompile(const Call& call);
  Workspace& WorkspaceOf(const Tenant& tenant);

  const Machine machine_;
  const std::vector<Tier> tiers_;
  FileIndex toolkit_files_;
  Tools tools_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, std::unique_ptr<Workspace>> workspaces_ ABSL_GUARDED_BY(mutex_);
};

v1::ToolkitInfo Describe(const Toolkit& toolkit);

}  // namespace cubind
