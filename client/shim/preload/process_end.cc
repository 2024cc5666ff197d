// What the shim does when a process ends, by exit or by _exit.
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "client/shim/preload/container_end.h"
#include "client/shim/variables.h"

namespace cubind::shim {
namespace {

struct Unreached {
  const char* pattern;
  const char* name;
};
constexpr Unreached kUnreachedExecutables[] = {
    {"clang", "clang"}, {"clang++", "clang"}, {"clang*-[0-9]*", "clang"}, {"nvc", "nvc"},
    {"nvc++", "nvc++"}, {"cicc", "cicc"},     {"nvlink", "nvlink"},       {"icpx", "icpx"}};
constexpr Unreached kUnreachedLibraries[] = {
    {"*/libnvvm.so*", "NVVM, as Numba uses it"},
    {"*/libnvrtc.alt.so*", "libnvrtc.alt"},
    {"*/libcudnn_engines_runtime_compiled.so*", "cuDNN's compiler"},
    {"*/libnvidia-ptxjitcompiler.so*", "the driver's compiler for PTX"}};

// A forked child has nothing to do. Nor has a process that has begun to end.
pid_t own_pid = 0;
Flush flush = Flush::kNever;
const char* own_compiler = nullptr;
long long start_micros = 0;

long long MicrosSince1970() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1'000'000LL + now.tv_nsec / 1000;
}

// Writes a line of client/shim/tally.h.
void TallyUnreached(const char* compiler, const char* outcome, long long micros) {
  const int file = open(getenv(kTallyVariable), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;
  dprintf(file,
          R"({"outcome":"%s","engine":"other","reason":"cubind does not reach %s","pid":%d,)"
          R"("note":"the job used a compiler that cubind does not reach: %s",)"
          R"("start_micros":%lld,"spent_micros":%lld})"
          "\n",
          outcome, compiler, getpid(), compiler, start_micros, micros);
  close(file);
}

int TallyIfUnreached(dl_phdr_info* library, size_t /*size*/, void* /*unused*/) {
  for (const auto& [pattern, name] : kUnreachedLibraries) {
    if (fnmatch(pattern, library->dlpi_name, 0) == 0) TallyUnreached(name, "skipped", 0);
  }
  return 0;
}

void EndProcess(bool may_lock) {
  if (own_pid != getpid()) return;
  own_pid = 0;
  if (getenv(kTallyVariable) != nullptr) {
    if (own_compiler != nullptr)
      TallyUnreached(own_compiler, "local", MicrosSince1970() - start_micros);
    if (may_lock) dl_iterate_phdr(TallyIfUnreached, nullptr);
  }
  AwaitSharedWrites(flush);
}

[[gnu::constructor]] void StartProcess(int argc, char** argv) {
  own_pid = getpid();
  start_micros = MicrosSince1970();
  const char* name = program_invocation_short_name;
  flush = FlushAtExit();
  const auto makes_file = [](const char* word) {
    return !strcmp(word, "-o") || !strcmp(word, "-c");
  };
  for (const Unreached& compiler : kUnreachedExecutables) {
    if (fnmatch(compiler.pattern, name, 0) == 0 && getenv(kRealCompilerVariable) == nullptr &&
        std::any_of(argv, argv + argc, makes_file) && strcmp(argv[1], "-cc1") != 0) {
      own_compiler = compiler.name;
    }
  }
}

[[gnu::destructor]] void EndByExit() { EndProcess(/*may_lock=*/true); }

}  // namespace
}  // namespace cubind::shim

// Shells end this way, and so does Python's os._exit.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] void _exit(int status) {
  cubind::shim::EndProcess(/*may_lock=*/false);
  while (true) syscall(SYS_exit_group, status);
}
