#pragma once

#include <string>

#include "client/session/session.h"

namespace cubind {

// The daemon's toolkit that has the same digest as the libnvrtc at `library` on this machine. A
// daemon that has none is told of the library. invalid_request if it still has none.
absl::StatusOr<v1::ToolkitInfo> MatchToolkit(Session& session, const std::string& library);

}  // namespace cubind
