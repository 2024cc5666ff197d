#include "client/shim/preload/load_handlers.h"

#include <dlfcn.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "client/host_guards.h"

namespace cubind::shim {
namespace {

std::atomic<const Handlers*> loaded_handlers = nullptr;
std::atomic<bool> load_failed = false;
char own_path[PATH_MAX];

// Runs at load time, because LD_PRELOAD may name a relative path or a link that will be gone.
[[gnu::constructor]] void FindOwnPath() {
  Dl_info info{};
  if (dladdr(own_path, &info) == 0 || realpath(info.dli_fname, own_path) == nullptr) {
    own_path[0] = '\0';
  }
}

int64_t NowMicros() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
}

}  // namespace

void PathBesideShim(const char* name, char* path, size_t size) {
  // Another constructor can call this before ours has run.
  if (own_path[0] == '\0') FindOwnPath();
  const char* slash = strrchr(own_path, '/');
  const int folder = slash == nullptr ? 0 : static_cast<int>(slash + 1 - own_path);
  if (snprintf(path, size, "%.*s%s", folder, own_path, name) >= static_cast<int>(size))
    path[0] = '\0';
}

// There is no lock, since a fork could leave it held. Threads that race here all get the same
// answer.
const Handlers* LoadHandlers() {
  if (loaded_handlers != nullptr || load_failed) return loaded_handlers;
  const WriteSignalGuard guard;
  const int64_t start = NowMicros();
  char path[PATH_MAX];
  PathBesideShim(CUBIND_HANDLERS_FILE, path, sizeof path);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* entry = library == nullptr ? nullptr : dlsym(library, "cubind_shim_handlers");
  if (entry != nullptr) {
    loaded_handlers = reinterpret_cast<decltype(&cubind_shim_handlers)>(entry)(NowMicros() - start);
  } else if (!load_failed.exchange(true)) {
    dprintf(STDERR_FILENO,
            "cubind: compiling in this process, without the cache: %s; reinstall cubind\n",
            dlerror());  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
  }
  return loaded_handlers;
}

const Handlers* HandlersIfLoaded() { return loaded_handlers; }

}  // namespace cubind::shim
