// Each is defined in the file of its name. Its spec owns the targets of its flags.
#pragma once

#include "common/flags/flags.h"

namespace cubind {

CommandSpec CompileCommand();
CommandSpec StatsCommand();
CommandSpec StopCommand();
CommandSpec ToolkitsCommand();

}  // namespace cubind
