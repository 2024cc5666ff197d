#include <memory>
#include <thread>

#include "absl/strings/match.h"
#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/json.h"
#include "client/cli/report.h"

namespace cubind {
namespace {

struct StopFlags {
  CommonFlags common;
  std::chrono::milliseconds timeout = std::chrono::minutes(6);
};

// The name is checked because the pid may be that of another container. A zombie has exited.
bool DaemonProcessRuns(uint32_t pid) {
  const std::string status = ReadFile(absl::StrCat("/proc/", pid, "/stat")).value_or("");
  return absl::StrContains(status, " (cubind) ") && !absl::StrContains(status, ") Z ");
}

// The daemon's pid, or 0 if none was running.
absl::StatusOr<uint32_t> StopDaemon(Session& session, std::chrono::milliseconds timeout) {
  CUBIND_ASSIGN_OR_RETURN(const Address address, session.address());
  if (!session.DaemonListens()) return 0;
  v1::StopReply reply;
  CUBIND_RETURN_IF_ERROR(session.Call("Stop", v1::StopRequest(), &reply));
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (DaemonProcessRuns(reply.pid())) {
    if (std::chrono::steady_clock::now() > deadline) {
      return Timeout("the daemon at ", address.ToString(), " is still finishing its work; wait, ",
                     "or end it with `kill -KILL ", reply.pid(), "`, which harms no cache");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return reply.pid();
}

int RunStop(StopFlags& flags) {
  flags.common.session.autostart = false;
  Session session(flags.common.session);
  const absl::StatusOr<uint32_t> pid = StopDaemon(session, flags.timeout);
  if (!pid.ok()) return Fail(pid.status(), flags.common.json);
  const std::string address = session.address().value_or(Address()).ToString();
  if (flags.common.json) {
    PrintJson(
        {{"stopped", *pid != 0}, {"pid", *pid != 0 ? Json(*pid) : Json()}, {"address", address}});
  } else if (*pid != 0) {
    Print(absl::StrCat("stopped the daemon at ", address, " (pid ", *pid, ")\n"));
  } else {
    Print(absl::StrCat("no daemon is running at ", address, "\n"));
  }
  return 0;
}

}  // namespace

CommandSpec StopCommand() {
  const auto flags = std::make_shared<StopFlags>();
  return {.name = "stop",
          .summary = "Let the daemon finish its work, and wait until it has exited",
          .example = "cubin stop",
          .flags = {{"--timeout", "TIME", "How long to wait for the exit", &flags->timeout},
                    flags->common.Address(),
                    flags->common.Json()},
          .run = [flags] { return RunStop(*flags); }};
}

}  // namespace cubind
