#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "cubind/v1/lookup.pb.h"

namespace cubind {

using Mounts = google::protobuf::RepeatedPtrField<v1::Mount>;

// The client's path for one that the compiler spelled: a mount's name gives way to its folder, and
// what is then relative starts at `working_directory`. `..` is kept.
std::string ClientPath(const Mounts& mounts, absl::string_view working_directory,
                       absl::string_view path);

}  // namespace cubind
