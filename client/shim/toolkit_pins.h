#pragma once

#include <map>
#include <string>

#include "cubind/client.h"

namespace cubind::shim {

// Remembers which of the daemon's toolkits matches each libnvrtc that the program has loaded.
// Thread-safe, and usable after fork().
class ToolkitPins {
 public:
  // What Request::toolkit must be for the libnvrtc that was loaded from `library` to `base`. Asks
  // the daemon the first time, and fails if the file has been replaced by another version.
  Expected<std::string> Get(const Client& client, const std::string& library, const void* base);
  void Forget(const std::string& library);

 private:
  std::map<std::string, std::string> pins_;  // By library. Under LockTables().
};

}  // namespace cubind::shim
