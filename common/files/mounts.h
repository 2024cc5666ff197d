#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "cubind/v1/lookup.pb.h"

namespace cubind {

using Mounts = google::protobuf::RepeatedPtrField<v1::Mount>;

// Turns a path as the compiler spelled it into the client's path. A mount's name is replaced by its
// folder, and a relative result is joined to `working_directory`. `..` is kept.
std::string ClientPath(const Mounts& mounts, absl::string_view working_directory,
                       absl::string_view path);

}  // namespace cubind
