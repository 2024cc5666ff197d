// Adds the shim to a container's LD_PRELOAD, whose value in the image a pod's spec cannot see.
//
// The pod names this library in LD_AUDIT, so glibc runs it before it loads anything of the
// program. It starts the same program again, with the shim in LD_PRELOAD and without itself in
// LD_AUDIT. Unlike a preloaded library, it harms no image with musl or with a glibc that is too
// old.
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr char kOwnName[] = "libcubind-inject.so";
constexpr char kShimName[] = "libcubind-shim.so";

// The first `length` bytes of `first`, then the others. It is never freed.
char* Joined(const char* first, size_t length, const char* second, const char* third = "") {
  const size_t size = length + strlen(second) + strlen(third) + 1;
  char* text = static_cast<char*>(malloc(size));
  if (text == nullptr) _exit(127);
  snprintf(text, size, "%.*s%s%s", static_cast<int>(length), first, second, third);
  return text;
}

// Appends to a variable that holds a list with colons between.
void Append(const char* name, const char* item) {
  const char* others = getenv(name);
  const bool is_first = others == nullptr || *others == '\0';
  setenv(name, is_first ? item : Joined(others, strlen(others), ":", item), 1);
}

// Removes this library from LD_AUDIT, and returns the path of the shim beside it, or null.
const char* LeaveAuditors() {
  const char* list = getenv("LD_AUDIT");
  const char* name = list == nullptr ? nullptr : strstr(list, kOwnName);
  if (name == nullptr) return nullptr;
  const char* start = name;
  while (start > list && start[-1] != ':') --start;
  const char* shim = Joined(start, name - start, kShimName);
  const char* others = Joined(list, start - list, name + strlen(kOwnName));
  if (others[strspn(others, ":")] == '\0') {
    unsetenv("LD_AUDIT");
  } else {
    setenv("LD_AUDIT", others, 1);
  }
  return shim;
}

bool IsScript(const char* path) {
  char head[2] = {};
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const bool is_script = read(file, head, sizeof head) == 2 && memcmp(head, "#!", 2) == 0;
  close(file);
  return is_script;
}

// The arguments as the caller gave them. For a script, the kernel has put its interpreters first.
char** GivenArguments(const char* path, char** arguments) {
  if (!IsScript(path)) return arguments;
  while (*arguments != nullptr && strcmp(*arguments, path) != 0) ++arguments;
  return arguments;
}

// glibc gives a constructor the executable's arguments.
[[gnu::constructor]] void StartAgainWithShim(int /*count*/, char** arguments) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  // Without a base, the loader itself was run as the program, and has taken some arguments.
  if (path == nullptr || getauxval(AT_BASE) == 0) return;
  // The environment is copied, because this libc shares its array with the program's.
  char** const given = environ;
  environ = nullptr;
  for (char** next = given; *next != nullptr; ++next) putenv(*next);
  const char* shim = LeaveAuditors();
  if (shim == nullptr) return;
  const char* preloaded = getenv("LD_PRELOAD");
  char oldest[16];
  snprintf(oldest, sizeof oldest, "%d.%d", __GLIBC__, __GLIBC_MINOR__);
  if (strverscmp(gnu_get_libc_version(), oldest) < 0) {
    dprintf(STDERR_FILENO,
            "cubind: running without the cache: this image has glibc %s, and this build of cubind "
            "needs %s; `scripts/package --portable` builds for 2.28\n",
            gnu_get_libc_version(), oldest);
  } else if (preloaded == nullptr || strstr(preloaded, kShimName) == nullptr) {
    Append("LD_PRELOAD", shim);
    // AddressSanitizer demands to be first even when it is linked in.
    Append("ASAN_OPTIONS", "verify_asan_link_order=0");
  }
  execv(path, GivenArguments(path, arguments));
}

}  // namespace

// Reached only if the program could not be started again. 0 tells glibc to go on without auditing.
extern "C" [[gnu::visibility("default")]] unsigned la_version(unsigned /*version*/) { return 0; }
