#include <memory>

#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/report.h"
#include "client/session/artifact_relay.h"

namespace cubind {
namespace {

struct ArtifactFlags {
  CommonFlags common;
  std::string kind;
  std::string hash;
  std::string stem;
};

}  // namespace

CommandSpec ArtifactCommand() {
  const auto flags = std::make_shared<ArtifactFlags>();
  return {
      .name = "artifact",
      .summary = "Fetch a kernel that a framework compiled itself, or take the turn to store it",
      .example = "cubin artifact triton 3f9a0c build/softmax",
      .flags = flags->common.WithDaemon(
          {{"KIND", "", "What makes the files, such as triton", &flags->kind, true},
           {"HASH", "", "A digest of all that they depend on", &flags->hash, true},
           {"STEM", "", "Their path, without the dot and suffix", &flags->stem, true},
           {"--json", "", "Has no effect: this command always prints JSON", &flags->common.json}}),
      .run = [flags] {
        const absl::Status status =
            RelayArtifact(flags->common.session, flags->kind, flags->hash, flags->stem);
        return status.ok() ? 0 : Fail(status, /*json=*/true);
      }};
}

}  // namespace cubind
