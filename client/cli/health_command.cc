#include <memory>

#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/json.h"
#include "client/cli/report.h"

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

int RunHealth(HealthFlags& flags) {
  flags.common.session.autostart = false;
  Session session(flags.common.session);
  const auto deadline = std::chrono::steady_clock::now() + flags.wait;
  absl::Status status = CheckHealth(session);
  while (absl::IsUnavailable(status) && std::chrono::steady_clock::now() < deadline) {
    usleep(50'000);
    status = CheckHealth(session);
  }
  if (!status.ok()) return Fail(status, flags.common.json);
  if (flags.common.json) PrintJson({{"status", "serving"}});
  if (!flags.common.json) Print("serving\n");
  return 0;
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

}  // namespace cubind
