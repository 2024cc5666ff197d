#include "client/shim/toolkit_pins.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "client/shim/library.h"
#include "client/shim/table_lock.h"
#include "client/shim/variables.h"
#include "common/base/unique_fd.h"

namespace cubind::shim {
namespace {

struct Version {
  int major = 0;
  int minor = 0;
};

// All zero if the library does not say.
Version VersionOf(const std::string& library) {
  Version version;
  Library(library.c_str()).Call("nvrtcVersion", &version.major, &version.minor);
  return version;
}

// Whether the file is still the build that is loaded at `base`. A library's first page has its
// build id and the sizes of its parts, and the loader maps that page unchanged. Inode numbers would
// not do: overlay file systems report other ones for a mapping than for its file.
bool IsLoadedBuild(const std::string& library, const void* base) {
  std::array<char, 4096> page{};
  const UniqueFd file(open(library.c_str(), O_RDONLY | O_CLOEXEC));
  return base != nullptr && read(file.get(), page.data(), page.size()) == std::ssize(page) &&
         std::memcmp(page.data(), base, page.size()) == 0;
}

// NVRTC opens its builtins at its first compile. When the daemon does that compile, they are opened
// here instead, so that the program can still compile for itself once an upgrade has removed them.
void LoadBuiltins(const std::string& library) {
  const Version version = VersionOf(library);
  const std::filesystem::path path(library);
  const bool alt = path.filename().string().find(".alt.") != std::string::npos;
  const std::string name = std::string("libnvrtc-builtins") + (alt ? ".alt" : "") + ".so." +
                           std::to_string(version.major) + "." + std::to_string(version.minor);
  std::error_code ignored;
  const Library kept((std::filesystem::canonical(path, ignored).parent_path() / name).c_str());
}

}  // namespace

Expected<std::string> ToolkitPins::Get(const Client& client, const std::string& library,
                                       const void* base) {
  if (const auto lock = LockTables(); pins_.contains(library)) return pins_.at(library);
  const Expected<ToolkitInfo> toolkit = client.MatchToolkit(library);
  if (!toolkit && toolkit.error().kind != ErrorKind::kInvalidRequest) return toolkit.error();
  // This comes after the match, so that an upgrade during the match is noticed too.
  const bool replaced = !IsLoadedBuild(library, base);
  if (!replaced) LoadBuiltins(library);
  std::string pin = toolkit && !replaced ? toolkit->digest : "";
  if (pin.empty() && IsSwitchedOn(kAnyToolkitVariable)) {
    if (const int major = VersionOf(library).major; major != 0) pin = std::to_string(major);
  }
  if (pin.empty()) {
    const std::string cause = toolkit || replaced
                                  ? library + " has been replaced since this program loaded it"
                                  : toolkit.error().message;
    // The kind is unavailable so that the shim stops asking for a while: the next job would fail
    // too.
    return Error{ErrorKind::kUnavailable, cause + "; --any-toolkit or " + kAnyToolkitVariable +
                                              "=1 accepts another NVRTC of the same major version"};
  }
  const auto lock = LockTables();
  return pins_[library] = pin;
}

void ToolkitPins::Forget(const std::string& library) {
  const auto lock = LockTables();
  pins_.erase(library);
}

}  // namespace cubind::shim
