// What a daemon of another user or machine may read.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

// The roots come from the client's own request, never from what the daemon says of it.
class ReadPolicy {
 public:
  // `request.working_directory` must be set. `allowed` holds files and folders.
  ReadPolicy(const v1::Request& request, const std::vector<std::string>& allowed);

  // `real_path` has its symlinks and `..` resolved, so that neither leads out of a root.
  bool Allows(absl::string_view real_path) const;

 private:
  void AddImplicitRoot(const std::string& path);

  std::vector<std::string> homes_;
  std::vector<std::string> roots_;
};

}  // namespace cubind
