#include <dlfcn.h>

#include <atomic>
#include <filesystem>

#include "client/lib/backend.h"

namespace cubind {
namespace {

constexpr char kCoreFile[] = "libcubind-core.so";

std::filesystem::path FileThatHolds(const void* symbol) {
  Dl_info info{};
  std::error_code ignored;
  if (dladdr(symbol, &info) == 0 || info.dli_fname == nullptr) return {};
  return std::filesystem::canonical(info.dli_fname, ignored);
}

// Taken as the library loads, since the loader's name for it may be relative to a working directory
// that the program is about to leave.
const std::filesystem::path& OwnFolder() {
  static const auto* const folder =
      new std::filesystem::path(FileThatHolds(kCoreFile).parent_path());
  return *folder;
}
[[gnu::constructor]] void RememberOwnFolder() { OwnFolder(); }

// Protobuf's symbols carry no version, so another copy in the global scope would be bound in place
// of the core's. Abseil's have their version in their names.
bool HostHasAnotherProtobuf() {
  const void* symbol = dlsym(RTLD_DEFAULT, "_ZN6google8protobuf23ShutdownProtobufLibraryEv");
  return symbol != nullptr && FileThatHolds(symbol).filename() != CUBIND_PROTOBUF_FILE;
}

// Their runtimes end a process that asks for RTLD_DEEPBIND.
bool HostHasSanitizer() { return dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path") != nullptr; }

Error CoreFailure(const std::string& cause) {
  return {ErrorKind::kUnavailable,
          "libcubind cannot load its other half: " + cause + "; keep " + kCoreFile +
              " of the same version beside it, and install the libraries that it needs"};
}

}  // namespace

// No lock: one could be held at a fork, and opening the library twice does no harm.
Expected<const Core*> LoadCore() {
  static std::atomic<const Core*> loaded{nullptr};
  if (const Core* core = loaded) return core;

  std::error_code ignored;
  std::filesystem::path path = OwnFolder() / kCoreFile;
  if (!std::filesystem::exists(path, ignored)) path = kCoreFile;
  const bool isolate = HostHasAnotherProtobuf() && !HostHasSanitizer();
  void* library =
      dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE | (isolate ? RTLD_DEEPBIND : 0));
  if (library == nullptr) return CoreFailure(dlerror());
  auto* entry = reinterpret_cast<CoreEntry*>(dlsym(library, kCoreEntryName));
  const Core* core = entry == nullptr ? nullptr : entry(CUBIND_VERSION);
  if (core == nullptr) return CoreFailure(path.string() + " is not of version " CUBIND_VERSION);
  loaded = core;
  return core;
}

}  // namespace cubind
