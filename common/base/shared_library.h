#pragma once

#include <dlfcn.h>

#include <string>

#include "common/base/status.h"

namespace cubind {

// A library loaded with dlopen. It stays loaded for the life of the process: NVIDIA's libraries do
// not survive being unloaded.
class SharedLibrary {
 public:
  static absl::StatusOr<SharedLibrary> Open(const std::string& path) {
    void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (handle == nullptr) return Unavailable(dlerror());
    return SharedLibrary(handle);
  }

  // Sets `function` to the symbol's address, and says whether there is one.
  template <typename Function>
  bool Find(const std::string& name, Function*& function) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name.c_str()));
    return function != nullptr;
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* handle_;
};

}  // namespace cubind
