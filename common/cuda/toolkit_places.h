// A user's Python environments share one daemon. Each client tells it where that client would look
// for toolkits, so that the choice of compiler does not depend on who started the daemon.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind {

// The gRPC metadata in which a client sends its places.
inline constexpr char kToolkitPlacesMetadata[] = "cubind-toolkit-places-bin";

// This process's UsualToolkitPlaces, as absolute paths. A NUL follows each path, and another ends
// each group.
std::string EncodeOwnToolkitPlaces();

// The groups of paths, from the most to the least preferred. Safe on any bytes.
std::vector<std::vector<std::string>> DecodeToolkitPlaces(absl::string_view encoded);

}  // namespace cubind
