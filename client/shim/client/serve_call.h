#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cubind::shim {

// Does what this call of nvcc or ptxas would do, by way of the daemon: writes its outputs and its
// messages, and returns its exit code. Empty if the real program must run. Nothing has then been
// printed in its name.
std::optional<int> ServeCall(const std::string& engine, const std::string& program,
                             const std::vector<std::string>& arguments);

}  // namespace cubind::shim
