#include "client/cli/commands.h"
#include "client/cli/report.h"

int main(int argc, char** argv) {
  using namespace cubind;  // NOLINT(google-build-using-namespace)
  CommandSpec program{.name = "cubin",
                      .summary = "Compiles CUDA C++ through the cubind daemon and its cache.",
                      .example = "cubin compile saxpy.cu --arch sm_90 -o saxpy.cubin"};
  program.subcommands = {
      CompileCommand(), RunCommand(),      WarmCommand(),     ExplainCommand(),
      ExportCommand(),  ImportCommand(),   CacheCommand(),    InspectCommand(),
      StatsCommand(),   ToolkitsCommand(), HealthCommand(),   DoctorCommand(),
      DaemonsCommand(), StopCommand(),     ArtifactCommand(), CompletionCommand(program),
  };
  return RunProgram(program, argc, argv);
}
