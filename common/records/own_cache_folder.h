// A user's own cache folder holds their source and chooses the code that they run. So it is kept
// private, and refused if another user controls it. Shared and read-only caches have other rules.
#pragma once

#include <string>

#include "common/base/status.h"

namespace cubind {

// Stands in for a cache folder that is refused. Nothing can be read or written below it.
inline constexpr char kNoCacheFolder[] = "/dev/null";

// Fails if the folder exists and its records are closed to this user, as when another user has
// baked them into an image. Such a cache would look empty.
absl::Status CheckRecordsReadable(const std::string& folder);

// Fails, with the cause and the remedy, if this user must not keep a cache in `folder`.
absl::Status CheckOwnCacheFolder(const std::string& folder);

// Makes the folder if it is missing, checks it, and closes its subfolders to other users. The
// folder's own mode stays, because it may hold more than a cache.
absl::Status ClaimOwnCacheFolder(const std::string& folder);

}  // namespace cubind
