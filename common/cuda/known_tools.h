#pragma once

#include <string>

#include "common/cuda/discovery.h"

namespace cubind {

// The Tool with these main files, with its parts and its digest, for a client that must name its
// own compiler to a daemon. Both take a tenth of a second or more to learn, so they are kept in
// the user's private folder on this machine for as long as no file's stamp changes.
absl::StatusOr<Tool> KnowTool(const ToolFinder& finder, std::vector<std::string> files);

}  // namespace cubind
