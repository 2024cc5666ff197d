#pragma once

#include "server/worker/child/executor.h"

namespace cubind {

// Makes this process a worker: loads the Tool, enters the sandbox, says Hello, and runs Jobs until
// the pipe closes. `scratch` is empty unless the Tool is a program.
[[noreturn]] void ServeJobs(LoadExecutor* load, const std::vector<std::string>& files,
                            const std::string& scratch);

}  // namespace cubind
