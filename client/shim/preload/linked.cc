// Wraps the functions for programs that are linked with NVRTC or the driver. The dynamic linker
// still loads those libraries, but binds calls to the definitions here, which come first.
//
// All of them are `name@VERSION`, not `name@@VERSION`. dlsym skips such symbols, so a program that
// asks whether NVRTC or the driver is loaded gets the true answer.
#include <dlfcn.h>
#include <link.h>

#include <atomic>

#include "client/shim/preload/wrappers.h"

namespace cubind::shim {
namespace {

// The path of the loaded NVRTC that has `skip` others before it, or null.
const char* LoadedNvrtc(int skip) {
  struct Search {
    int skip;
    const char* path;
  } search{skip, nullptr};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* data) {
        Search& state = *static_cast<Search*>(data);
        if (!IsNvrtcFile(info->dlpi_name) || state.skip-- > 0) return 0;
        state.path = info->dlpi_name;
        return 1;
      },
      &search);
  return search.path;
}

// The definition that the dynamic linker would have chosen: in the global scope, or else in the
// first such library that a module has brought with it. Its library stays loaded from now on.
void* RealNvrtcFunction(const char* name, const char* version) {
  void* function = dlvsym(RTLD_NEXT, name, version);
  for (int skip = 0; function == nullptr; ++skip) {
    const char* path = LoadedNvrtc(skip);
    if (path == nullptr) return nullptr;
    if (void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD)) {
      function = dlvsym(library, name, version);
    }
  }
  if (Dl_info info{}; dladdr(function, &info) != 0) dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return function;
}

// A module that defines the driver's names itself, to open the driver late, is also bound to ours.
void* RealDriverFunction(const char* name, const char* /*version*/) {
  if (void* function = RealDlsym()(RTLD_NEXT, name)) return function;
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  return library == nullptr ? nullptr : RealDlsym()(library, name);
}

constexpr int kNvrtcMissing = 11;    // NVRTC_ERROR_INTERNAL_ERROR
constexpr int kDriverMissing = 302;  // CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations.
#define CUBIND_LINKED(tag, version, library, name, parameters, arguments)                 \
  extern "C" [[gnu::visibility("default")]] int cubind_linked_##tag##_##name parameters { \
    static constinit std::atomic<void*> function = nullptr;                               \
    if (function == nullptr) {                                                            \
      function = WrapperFor(#name, Real##library##Function(#name, version));              \
    }                                                                                     \
    if (function == nullptr) return k##library##Missing;                                  \
    return reinterpret_cast<int(*) parameters>(function.load()) arguments;                \
  }                                                                                       \
  asm(".symver cubind_linked_" #tag "_" #name ", " #name "@" version);
// NOLINTEND(bugprone-macro-parentheses)

#define CUBIND_LINKED_NVRTC(...)                          \
  CUBIND_LINKED(12, "libnvrtc.so.12", Nvrtc, __VA_ARGS__) \
  CUBIND_LINKED(13, "libnvrtc.so.13", Nvrtc, __VA_ARGS__)
CUBIND_NVRTC_FUNCTIONS(CUBIND_LINKED_NVRTC)

// The driver's symbols have no version. Such a reference binds to a library's first version.
#define CUBIND_LINKED_DRIVER(...) CUBIND_LINKED(driver, "CUBIND_DRIVER", Driver, __VA_ARGS__)
CUBIND_LOAD_FUNCTIONS(CUBIND_LINKED_DRIVER)
CUBIND_LINKED_DRIVER(cuGetProcAddress,
                     (const char* name, void** address, int version, uint64_t flags),
                     (name, address, version, flags))
CUBIND_LINKED_DRIVER(cuGetProcAddress_v2,
                     (const char* name, void** address, int version, uint64_t flags, int* status),
                     (name, address, version, flags, status))

}  // namespace cubind::shim
