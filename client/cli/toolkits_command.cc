#include <memory>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/compile_flags.h"
#include "client/cli/json.h"
#include "client/cli/report.h"

namespace cubind {
namespace {

struct ToolkitsFlags {
  CommonFlags common;
  std::vector<std::string> add;
  std::vector<std::string> archs;
  std::string driver;
};

absl::StatusOr<v1::CapabilitiesReply> AskForToolkits(const ToolkitsFlags& flags) {
  Session session(flags.common.session);
  v1::CapabilitiesRequest request;
  if (!flags.archs.empty() || !flags.driver.empty()) {
    CUBIND_ASSIGN_OR_RETURN(*request.add_targets(), TargetFromFlags(flags.archs, flags.driver, {}));
  }
  for (const std::string& path : flags.add) {
    CUBIND_RETURN_IF_ERROR(session.AddToolkit(path).status());
  }
  v1::CapabilitiesReply reply;
  CUBIND_RETURN_IF_ERROR(session.Call("Capabilities", request, &reply));
  return reply;
}

void PrintToolkits(const v1::CapabilitiesReply& reply) {
  if (reply.toolkits().empty()) Print("the daemon has no toolkit; add one with --add PATH\n");
  for (const v1::ToolkitInfo& toolkit : reply.toolkits()) {
    const std::string headers = absl::StrJoin(toolkit.include_folders(), " ");
    Print(absl::StrCat(Painted(Colour::kBold, "NVRTC " + toolkit.version()), "  ",
                       toolkit.library(), "\n  digest   ", toolkit.digest(), "\n  archs    ",
                       absl::StrJoin(toolkit.archs(), " "), "\n  headers  ",
                       headers.empty() ? "none found" : headers, "\n  links    ",
                       toolkit.can_link() ? "yes" : "no", "\n  fatbins  ",
                       toolkit.can_pack() ? "yes" : "no", "\n"));
  }
  for (const v1::Choice& choice : reply.choices()) {
    Print(absl::StrCat(choice.asked().empty() ? "later GPUs" : choice.asked(), " gets ",
                       choice.arch().empty() ? "nothing" : choice.arch(), ": ", choice.reason(),
                       "\n"));
  }
}

int RunToolkits(const ToolkitsFlags& flags) {
  const absl::StatusOr<v1::CapabilitiesReply> reply = AskForToolkits(flags);
  if (!reply.ok()) return Fail(reply.status(), flags.common.json);
  if (flags.common.json) {
    Json json = MessageJson(*reply);
    json.erase("error");
    if (reply->has_error()) json["error"] = ErrorJson(reply->error());
    PrintJson(json);
  } else {
    PrintToolkits(*reply);
  }
  return reply->has_error() ? Fail(reply->error(), /*json=*/false) : 0;
}

}  // namespace

CommandSpec ToolkitsCommand() {
  const auto flags = std::make_shared<ToolkitsFlags>();
  return {
      .name = "toolkits",
      .summary = "List the daemon's toolkits, and what they would build for some GPUs",
      .example = "cubin toolkits\ncubin toolkits --arch sm_103 --driver 12.8",
      .flags = flags->common.WithDaemon(
          {{"--add", "PATH", "First add the NVRTC library or install at this path", &flags->add},
           {"--arch", "LIST", "Say what would be built for these archs", &flags->archs},
           {"--driver", "VERSION", "The CUDA version of their driver", &flags->driver},
           flags->common.Json()}),
      .run = [flags] { return RunToolkits(*flags); }};
}

}  // namespace cubind
