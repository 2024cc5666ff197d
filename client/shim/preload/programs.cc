// Reaches nvcc and ptxas, however they are started. They are linked dynamically, so this library is
// inside them before their `main` runs. It hands the call to cubind-shim-client, and exits as that
// says. If the client declines, fails or crashes, the real program goes on as if nothing had been.
#include <fcntl.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "client/shim/preload/load_handlers.h"
#include "client/shim/variables.h"

namespace cubind::shim {
namespace {

// A shell script of the same name runs as `sh` or `bash`, which then starts the real one.
const char* EngineOfThisProgram() {
  const char* name = program_invocation_short_name;
  if (strcmp(name, "nvcc") == 0) return "nvcc";
  return strcmp(name, "ptxas") == 0 || strncmp(name, "ptxas-", 6) == 0 ? "ptxas" : nullptr;
}

// Returns the exit code, or -1 if the call was not served.
int AskClient(const char* engine, int argc, char** argv) {
  char client[PATH_MAX];
  char parent[16];
  PathBesideShim("cubind-shim-client", client, sizeof client);
  snprintf(parent, sizeof parent, "%d", getpid());
  auto** arguments = static_cast<const char**>(calloc(argc + 4, sizeof(char*)));
  int ends[2];
  if (arguments == nullptr || pipe2(ends, O_CLOEXEC) != 0) return -1;
  arguments[0] = client;
  arguments[1] = engine;
  arguments[2] = parent;
  arguments[3] =
      reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  memcpy(arguments + 4, argv + 1, (argc - 1) * sizeof(char*));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], kExitCodeFd);
  pid_t pid = 0;
  const bool started =
      posix_spawn(&pid, client, &actions, nullptr, const_cast<char**>(arguments), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  free(static_cast<void*>(arguments));
  close(ends[1]);
  unsigned char code = 0;
  const bool served = TEMP_FAILURE_RETRY(read(ends[0], &code, 1)) == 1;
  close(ends[0]);
  if (started) TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  return served ? code : -1;
}

// glibc gives a constructor the program's arguments.
[[gnu::constructor]] void ServeProgram(int argc, char** argv) {
  const char* engine = argc > 0 ? EngineOfThisProgram() : nullptr;
  if (engine == nullptr || getenv(kRealCompilerVariable) != nullptr) return;
  if (const int code = AskClient(engine, argc, argv); code >= 0) _exit(code);
  setenv(kRealCompilerVariable, "1", 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
}

}  // namespace
}  // namespace cubind::shim
