#pragma once

#include <optional>
#include <span>

#include "absl/strings/string_view.h"
#include "common/base/paths.h"

namespace cubind {

// A folder of files that are compiled into this program. No disk has it.
struct BuiltInFolder {
  struct File {
    absl::string_view name;
    absl::string_view content;
  };

  std::optional<absl::string_view> ContentAt(absl::string_view file_path) const {
    if (FolderOf(file_path) != path) return std::nullopt;
    for (const File& file : files) {
      if (file.name == BaseNameOf(file_path)) return file.content;
    }
    return std::nullopt;
  }

  absl::string_view path;
  std::span<const File> files;
};

}  // namespace cubind
