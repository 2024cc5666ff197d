#include <unistd.h>

#include <csignal>
#include <string_view>

#include "client/cli/commands.h"
#include "client/cli/report.h"

int main(int argc, char** argv) {
  using namespace cubind;  // NOLINT(google-build-using-namespace)
  // A write past `ulimit -f` then fails with an error that names the file. Unlike SIG_IGN, a
  // handler is not inherited by the command of `cubin run`.
  if (std::signal(SIGXFSZ, [](int) {}) == SIG_IGN) std::signal(SIGXFSZ, SIG_IGN);
  // A project may put sccache before a launcher such as `cubin run --`. sccache stops the build
  // unless this probe shows a compiler that it knows. It then runs the command as it is.
  if (argc == 3 && std::string_view(argv[1]) == "-E") execlp("cc", "cc", argv[1], argv[2], nullptr);
  CommandSpec program{.name = "cubin",
                      .summary = "Compiles CUDA C++ through the cubind daemon and its cache.",
                      .example = "cubin compile saxpy.cu --arch sm_90 -o saxpy.cubin"};
  program.subcommands = {
      CompileCommand(),
      RunCommand(),
      WarmCommand(),
      ExplainCommand(),
      ExportCommand(),
      ImportCommand(),
      CacheCommand(),
      InspectCommand(),
      StatsCommand(),
      ToolkitsCommand(),
      HealthCommand(),
      DoctorCommand(),
      DaemonsCommand(),
      FlushCommand(),
      StopCommand(),
      ArtifactCommand(),
      CompletionCommand(program),
  };
  return RunExecutable(program, argc, argv);
}
