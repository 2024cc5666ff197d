#include "common/files/mounts.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/paths.h"

namespace cubind {

std::string ClientPath(const Mounts& mounts, absl::string_view working_directory,
                       absl::string_view path) {
  const v1::Mount* best = nullptr;
  for (const v1::Mount& mount : mounts) {
    if (IsInside(path, mount.name()) &&
        (best == nullptr || mount.name().size() > best->name().size())) {
      best = &mount;
    }
  }
  if (best == nullptr) return JoinPath(working_directory, path);

  path.remove_prefix(best->name().size());
  const absl::string_view folder = best->folder();
  if (path.empty() && folder == ".") return std::string(working_directory);
  if (path.empty()) return JoinPath(working_directory, folder);
  while (absl::ConsumePrefix(&path, "/")) {
  }
  if (folder == ".") return JoinPath(working_directory, path);
  if (absl::StartsWith(folder, "/")) return JoinPath(folder, path);
  return JoinPath(JoinPath(working_directory, folder), path);
}

}  // namespace cubind
