#pragma once

#include <optional>

#include "absl/strings/string_view.h"

namespace cubind {

// The descriptor of a Unix connection that was handed to gRPC, from gRPC's name for its peer.
std::optional<int> DescriptorOfPeer(absl::string_view name);

}  // namespace cubind
