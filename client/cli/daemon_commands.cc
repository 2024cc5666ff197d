#include <memory>
#include <thread>

#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/daemon_sessions.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "common/base/process_info.h"

namespace cubind {
namespace {

struct HealthFlags {
  CommonFlags common;
  std::chrono::milliseconds wait{0};
};

absl::Status CheckHealth(Session& session) {
  constexpr uint32_t kServing = 1;
  v1::HealthReply reply;
  CUBIND_RETURN_IF_ERROR(session.Call(kHealthCheck, v1::StatsRequest(), &reply));
  if (reply.status() == kServing) return absl::OkStatus();
  return Unavailable("the daemon is not serving: it is still warming, or is stopping");
}

absl::StatusOr<int> RunHealth(HealthFlags& flags) {
  flags.common.session.autostart = false;
  Session session(flags.common.session);
  const auto deadline = std::chrono::steady_clock::now() + flags.wait;
  absl::Status status = CheckHealth(session);
  while (absl::IsUnavailable(status) && std::chrono::steady_clock::now() < deadline) {
    usleep(50'000);
    status = CheckHealth(session);
  }
  CUBIND_RETURN_IF_ERROR(status);
  return PrintResult(flags.common.json, {{"status", "serving"}}, "serving");
}

struct FlushFlags {
  CommonFlags common;
  bool if_parent_is_older = false;
};

bool IsParentOlderThanDaemon(SessionOptions options) {
  options.autostart = false;
  v1::StatsReply stats;
  const std::optional<ProcessInfo> parent = ReadProcessInfo(getppid(), /*allow_zombie=*/true);
  timespec now{};
  return parent && Session(options).Call("Stats", v1::StatsRequest(), &stats).ok() &&
         clock_gettime(CLOCK_BOOTTIME, &now) == 0 &&
         static_cast<double>(parent->start_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)) +
                 stats.uptime_seconds() <
             absl::ToDoubleSeconds(absl::DurationFromTimespec(now));
}

// It prints no text, because the shim runs it with a program's standard output.
absl::StatusOr<int> RunFlush(const FlushFlags& flags) {
  const bool is_due = !flags.if_parent_is_older || IsParentOlderThanDaemon(flags.common.session);
  if (is_due) {
    CUBIND_ASSIGN_OR_RETURN(const std::string problem, TryToFlush(flags.common.session));
    if (!problem.empty()) return Unavailable(problem);
  }
  return flags.common.json ? PrintResult(/*as_json=*/true, {{"flushed", is_due}}, "") : 0;
}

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

absl::StatusOr<int> RunStop(const StopFlags& flags) {
  // What is reported: the first failure, or else the first daemon that was running.
  absl::StatusOr<uint32_t> pid = 0;
  std::string address;
  for (Session& session : SessionsForEachDaemon(flags.common.session)) {
    const std::string where = session.address().value_or(Address()).ToString();
    const absl::StatusOr<uint32_t> stopped = StopDaemon(session, flags.timeout);
    if (address.empty() || (pid.ok() && (!stopped.ok() || (*pid == 0 && *stopped != 0)))) {
      pid = stopped;
      address = where;
    }
  }
  CUBIND_RETURN_IF_ERROR(pid.status());
  return PrintResult(
      flags.common.json,
      {{"stopped", *pid != 0}, {"pid", *pid != 0 ? Json(*pid) : Json()}, {"address", address}},
      *pid != 0 ? absl::StrCat("stopped the daemon at ", address, " (pid ", *pid, ")")
                : "no daemon is running at " + address);
}

}  // namespace

CommandSpec HealthCommand() {
  const auto flags = std::make_shared<HealthFlags>();
  flags->common.session.silence_limit = std::chrono::seconds(3);
  return {.name = "health",
          .summary = "Exit with 0 if the daemon is ready for requests. Starts no daemon",
          .example = "cubin health\ncubin health --wait 2m && python train.py",
          .flags = flags->common.WithDaemon(
              {{"--wait", "TIME", "Keep trying for this long", &flags->wait},
               {"--timeout", "TIME", "How long to wait for each answer",
                &flags->common.session.silence_limit},

               flags->common.Json()}),
          .run = [flags] { return RunHealth(*flags); }};
}

CommandSpec FlushCommand() {
  const auto flags = std::make_shared<FlushFlags>();
  return {.name = "flush",
          .summary = "Wait until the daemon has written to its shared caches. Starts no daemon",
          .example = "cubin flush",
          .flags = flags->common.WithDaemon(
              {{"--if-parent-is-older", "", "Do nothing if the daemon ran before the caller did",
                &flags->if_parent_is_older},
               flags->common.Json()}),
          .run = [flags] { return RunFlush(*flags); }};
}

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
