#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>

#include "absl/strings/string_view.h"
#include "common/base/paths.h"

namespace cubind {

// A folder of files that are compiled into this program. No disk has it.
struct BuiltInFolder {
  struct File {
    // Its path inside the folder.
    absl::string_view name;
    absl::string_view content;
  };

  std::optional<absl::string_view> ContentAt(absl::string_view file_path) const {
    if (!IsInside(file_path, path)) return std::nullopt;
    const absl::string_view name = absl::ClippedSubstr(file_path, path.size() + 1);
    const auto found = std::ranges::lower_bound(files, name, {}, &File::name);
    if (found == files.end() || found->name != name) return std::nullopt;
    return found->content;
  }

  bool HasFolder(absl::string_view folder_path) const {
    if (!IsInside(folder_path, path)) return false;
    if (folder_path == path) return true;
    const std::string start = std::string(folder_path.substr(path.size() + 1)) + "/";
    const auto found = std::ranges::lower_bound(files, absl::string_view(start), {}, &File::name);
    return found != files.end() && IsInside(found->name, folder_path.substr(path.size() + 1));
  }

  absl::string_view path;
  // Sorted by name.
  std::span<const File> files;
};

}  // namespace cubind
