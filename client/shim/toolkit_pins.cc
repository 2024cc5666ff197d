#include "client/shim/toolkit_pins.h"

#include "client/shim/library.h"
#include "client/shim/table_lock.h"
#include "client/shim/variables.h"

namespace cubind::shim {
namespace {

// `13` for NVRTC 13.0, or empty.
std::string MajorVersionOf(const std::string& library) {
  int major = 0;
  int minor = 0;
  const bool known = Library(library.c_str()).Call("nvrtcVersion", &major, &minor) == 0;
  return known ? std::to_string(major) : "";
}

}  // namespace

Expected<std::string> ToolkitPins::Get(const Client& client, const std::string& library) {
  if (const auto lock = LockTables(); pins_.contains(library)) return pins_.at(library);
  const Expected<ToolkitInfo> toolkit = client.MatchToolkit(library);
  std::string pin = toolkit ? toolkit->digest : "";
  if (!toolkit) {
    Error error = toolkit.error();
    if (error.kind != ErrorKind::kInvalidRequest) return error;
    if (IsSwitchedOn(kAnyToolkitVariable)) pin = MajorVersionOf(library);
    if (pin.empty()) {
      // The kind is unavailable so that the shim stops asking for a while: the next job would fail
      // too.
      return Error{ErrorKind::kUnavailable,
                   error.message + "; --any-toolkit or " + kAnyToolkitVariable +
                       "=1 accepts another NVRTC of the same major version"};
    }
  }
  const auto lock = LockTables();
  return pins_[library] = pin;
}

void ToolkitPins::Forget(const std::string& library) {
  const auto lock = LockTables();
  pins_.erase(library);
}

}  // namespace cubind::shim
