// Paths as text. Nothing here reads the disk, and `..` is never resolved.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

// `a/b` for `a/b/c`, `/` for `/a`, and `.` for `a`.
absl::string_view FolderOf(absl::string_view path);

// `c` for `a/b/c`.
absl::string_view BaseNameOf(absl::string_view path);

// `path` if it is absolute or `folder` is empty, else `folder/path`.
std::string JoinPath(absl::string_view folder, absl::string_view path);

// Whether `path` is `folder`, or starts with it and a slash.
bool IsInside(absl::string_view path, absl::string_view folder);

}  // namespace cubind
