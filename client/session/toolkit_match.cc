#include "client/session/toolkit_match.h"

#include "common/base/text.h"
#include "common/cuda/discovery.h"
#include "common/records/cache_folder.h"
#include "common/records/envelope.h"
#include "engines/nvrtc/plan/engine.h"

namespace cubind {
namespace {

// Hashing a Tool takes a tenth of a second or more, so its digest is kept under its files' stamps.
absl::StatusOr<Digest> RememberedDigest(const Tool& tool) {
  Hasher stamps;
  for (const std::optional<FileStamp>& stamp : tool.stamps) {
    if (!stamp || !stamp->Settled()) return DigestOfTool(tool.files);
    stamps.Add(absl::StrCat(stamp->device, " ", stamp->inode, " ", stamp->size, " ",
                            stamp->mtime_ns, " ", stamp->ctime_ns, "\n"));
  }
  const Digest key = stamps.Finish();
  const CacheFolder folder(DefaultCacheFolder() + "/toolkits");
  if (const auto known = Digest::FromBytes(folder.Read(key).value_or(""))) return *known;

  CUBIND_ASSIGN_OR_RETURN(const Digest digest, DigestOfTool(tool.files));
  // A folder that cannot be written costs only time.
  if (tool.CheckUnchanged().ok()) folder.Write(key, Seal(key, digest.view())).IgnoreError();
  return digest;
}

}  // namespace

absl::StatusOr<v1::ToolkitInfo> MatchToolkit(Session& session, const std::string& library) {
  v1::CapabilitiesReply known;
  CUBIND_RETURN_IF_ERROR(session.Call("Capabilities", v1::CapabilitiesRequest(), &known));

  const ToolFinder* const nvrtc = &engines::nvrtc::GetEngine();
  const std::vector<Toolkit> found = FindToolkitsAt(library, {&nvrtc, 1});
  if (found.size() != 1 || found.front().tools.at(nvrtc->name()).back().empty()) {
    return InvalidRequest(Quoted(library),
                          " is not a libnvrtc with its libnvrtc-builtins beside it");
  }
  CUBIND_ASSIGN_OR_RETURN(const Digest digest,
                          RememberedDigest(Tool::At(found.front(), nvrtc->name())));
  for (const v1::ToolkitInfo& toolkit : known.toolkits()) {
    if (toolkit.digest() == digest.Hex()) return toolkit;
  }

  // In another container, the same path can lead to another NVRTC.
  absl::StatusOr<v1::ToolkitInfo> added = session.AddToolkit(found.front().anchor);
  if (added.ok() && added->digest() == digest.Hex()) return added;
  return InvalidRequest("the daemon has no copy of ", Quoted(library), " (",
                        added.ok() ? "it has another NVRTC at that path" : added.status().message(),
                        "); start it with --toolkit and a copy");
}

}  // namespace cubind
