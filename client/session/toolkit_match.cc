#include "client/session/toolkit_match.h"

#include "common/cuda/discovery.h"
#include "common/base/text.h"
#include "common/cuda/toolkit_digest.h"

namespace cubind {

absl::StatusOr<v1::ToolkitInfo> MatchToolkit(Session& session, const std::string& library) {
  v1::CapabilitiesReply known;
  CUBIND_RETURN_IF_ERROR(session.Call("Capabilities", v1::CapabilitiesRequest(), &known));
  const std::vector<ToolkitFiles> found = FindToolkitsAt(library);
  if (found.size() != 1 || found.front().builtins.empty()) {
    return InvalidRequest(Quoted(library),
                          " is not a libnvrtc with its libnvrtc-builtins beside it");
  }
  CUBIND_ASSIGN_OR_RETURN(const Digest digest,
                          RememberedToolkitDigest(found.front(), DefaultCacheFolder()));
  for (const v1::ToolkitInfo& toolkit : known.toolkits()) {
    if (toolkit.digest() == digest.Hex()) return toolkit;
  }

  // In another container, the same path can lead to another NVRTC.
  absl::StatusOr<v1::ToolkitInfo> added = session.AddToolkit(found.front().nvrtc);
  if (added.ok() && added->digest() == digest.Hex()) return added;
  return InvalidRequest("the daemon has no copy of ", Quoted(library), " (",
                        added.ok() ? "it has another NVRTC at that path" : added.status().message(),
                        "); start it with --toolkit and a copy");
}

}  // namespace cubind
