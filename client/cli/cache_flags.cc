#include "client/cli/cache_flags.h"

#include "client/cli/daemon_sessions.h"
#include "common/base/process.h"

namespace cubind {
namespace {

// Empty unless the user's own daemon answers on a Unix socket.
absl::StatusOr<std::string> FolderOfDaemon(Session& session) {
  CUBIND_ASSIGN_OR_RETURN(const Address address, session.address());
  if (!address.is_unix() || !session.DaemonListens()) return "";
  v1::StatsReply stats;
  CUBIND_RETURN_IF_ERROR(session.Call("Stats", v1::StatsRequest(), &stats));
  return stats.cache_folder();
}

}  // namespace

std::vector<Flag> CacheFlags::Table(std::vector<Flag> own) {
  own.insert(
      own.end(),
      {{"--cache-dir", "DIR",
        "The cache folder (default: the running daemon's, CUBIND_CACHE_DIR, or ~/.cache/cubind)",
        &cache_dir},
       common.Address(),
       common.Json()});
  return own;
}

absl::StatusOr<std::string> CacheFlags::Folder() const {
  if (!cache_dir.empty()) return cache_dir;
  for (Session& session : SessionsForEachDaemon(common.session)) {
    CUBIND_ASSIGN_OR_RETURN(std::string folder, FolderOfDaemon(session));
    if (!folder.empty()) return folder;
  }
  return DefaultCacheFolder();
}

absl::StatusOr<bool> CacheFlags::ClearDaemonMemory(const std::string& folder) const {
  bool cleared = false;
  for (Session& session : SessionsForEachDaemon(common.session)) {
    CUBIND_ASSIGN_OR_RETURN(const std::string own, FolderOfDaemon(session));
    if (own.empty() ||
        (own != folder && (RealPath(own).empty() || RealPath(own) != RealPath(folder)))) {
      continue;
    }
    v1::ClearMemoryReply reply;
    CUBIND_RETURN_IF_ERROR(session.Call("ClearMemory", v1::ClearMemoryRequest(), &reply));
    cleared = true;
  }
  return cleared;
}

}  // namespace cubind
