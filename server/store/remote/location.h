#pragma once

#include <map>
#include <string>

#include "common/base/status.h"

namespace cubind {

// A --shared-cache URL: `SCHEME://[USER@]HOST[:PORT][/PATH][?OPTION[=VALUE]&...]`. It holds no
// secret, only the names of files that do.
struct Location {
  enum class Kind { kRedis, kHttp, kS3, kFolder };

  // No error repeats a part of `url` that could be a password.
  static absl::StatusOr<Location> Parse(absl::string_view url);

  // Empty if it was not given. The paths of files are absolute.
  std::string Option(const std::string& name) const;
  // Without the user, and with no option but `prefix`.
  std::string ToString() const;

  Kind kind = Kind::kFolder;
  std::string scheme;
  std::string user;
  // `HOST[:PORT]`, or a bucket. Empty for a folder.
  std::string authority;
  // Empty, or starts with a slash and does not end with one.
  std::string path;
  bool read_only = false;
  std::map<std::string, std::string> options;
};

}  // namespace cubind
