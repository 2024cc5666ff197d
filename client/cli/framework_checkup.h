#pragma once

#include <vector>

#include "client/session/session.h"
#include "common/plan/engine_client.h"

namespace cubind {

// Whether programs that start here are meant to be served as they are: in a pod, or with the shim
// preloaded.
bool ServesProgramsHere();

// Checks that the shim is preloaded, and has each framework that PATH's Python has installed
// compile a small kernel under it. The scripts are frameworks/probes/MODULE_for_ENGINE.py.
void CheckFrameworks(const SessionOptions& session, std::vector<Finding>& findings);

}  // namespace cubind
