// The commands of `cubin`, each defined in a *_command.cc or *_commands.cc. A spec owns its flags'
// targets.
#pragma once

#include "common/base/flags/flags.h"

namespace cubind {

CommandSpec ArtifactCommand();
CommandSpec CacheCommand();
CommandSpec CompileCommand();
// `program` must outlive the spec, and may be completed after this call.
CommandSpec CompletionCommand(const CommandSpec& program);
CommandSpec DaemonsCommand();
CommandSpec DoctorCommand();
CommandSpec ExplainCommand();
CommandSpec ExportCommand();
CommandSpec FlushCommand();
CommandSpec ImportCommand();
CommandSpec InspectCommand();
CommandSpec RunCommand();
CommandSpec StatsCommand();
CommandSpec HealthCommand();
CommandSpec StopCommand();
CommandSpec ToolkitsCommand();
CommandSpec WarmCommand();

}  // namespace cubind
