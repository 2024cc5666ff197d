#pragma once

#include <string>
#include <vector>

#include "client/cli/common_flags.h"

namespace cubind {

// The flags of the commands that act on a cache folder.
struct CacheFlags {
  // Returns `own` followed by the shared flags, whose targets are in this object.
  std::vector<Flag> Table(std::vector<Flag> own);

  // --cache-dir, else the folder of the daemon that is running, else the default. Starts no daemon.
  absl::StatusOr<std::string> Folder() const;

  // Clears the running daemon's memory cache if it uses `folder`. Returns whether it did.
  absl::StatusOr<bool> ClearDaemonMemory(const std::string& folder) const;

  std::string cache_dir;
  CommonFlags common;
};

}  // namespace cubind
