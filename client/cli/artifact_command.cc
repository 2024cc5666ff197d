// `cubin artifact`, which the Triton hook in client/triton runs once for each kernel. As a process
// of its own, it loads nothing into the program, and the daemon sees at once when it ends.
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <memory>
#include <tuple>

#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "client/shim/silence_limit.h"
#include "client/shim/variables.h"
#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/records/artifact.h"

namespace cubind {
namespace {

struct ArtifactFlags {
  CommonFlags common;
  std::string kind;
  std::string hash;
  std::string stem;

  std::string PathOf(absl::string_view suffix) const { return absl::StrCat(stem, ".", suffix); }
};

// The reader is waiting for it.
void PrintOutcome(const Json& outcome) {
  PrintJson(outcome);
  std::ignore = std::fflush(stdout);
}

absl::Status WriteFound(const ArtifactFlags& flags, const v1::ArtifactKey& key,
                        const v1::ArtifactReply::Found& found) {
  // The daemon has checked it too, but may not be one's own.
  CUBIND_RETURN_IF_ERROR(CheckArtifact(found.artifact(), key));
  Json suffixes = Json::array();
  for (const v1::ArtifactFile& file : found.artifact().files()) {
    CUBIND_RETURN_IF_ERROR(WriteFileAtomically(flags.PathOf(file.suffix()), file.data()));
    suffixes.push_back(file.suffix());
  }
  PrintOutcome(
      {{"outcome", "found"}, {"suffixes", suffixes}, {"compile_micros", found.compile_micros()}});
  return absl::OkStatus();
}

absl::Status UploadWhenMade(const ArtifactFlags& flags, const v1::ArtifactKey& key, GrpcCall& call,
                            CallDeadline& deadline) {
  PrintOutcome({{"outcome", "turn"}});
  std::string line;
  // A line that was cut short would name only some of the files.
  if (!std::getline(std::cin, line) || std::cin.eof()) return absl::OkStatus();
  v1::ArtifactRequest request;
  v1::Artifact& artifact = *request.mutable_upload();
  *artifact.mutable_key() = key;
  for (const absl::string_view suffix :
       absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty())) {
    CUBIND_RETURN_IF_ERROR(CheckArtifactSuffix(suffix));
    v1::ArtifactFile& file = *artifact.add_files();
    file.set_suffix(std::string(suffix));
    CUBIND_ASSIGN_OR_RETURN(*file.mutable_data(), ReadFile(flags.PathOf(suffix)));
  }
  CUBIND_RETURN_IF_ERROR(CheckArtifact(artifact, key));
  CUBIND_RETURN_IF_ERROR(call.Write(request, /*last=*/true));
  v1::ArtifactReply reply;
  CUBIND_RETURN_IF_ERROR(call.Read(reply, deadline));
  PrintOutcome({{"outcome", "stored"}});
  return absl::OkStatus();
}

absl::Status FetchOrUpload(const ArtifactFlags& flags) {
  v1::ArtifactRequest opening;
  v1::ArtifactKey& key = *opening.mutable_fetch();
  key.set_kind(flags.kind);
  key.set_name(std::string(BaseNameOf(flags.stem)));
  key.set_hash(flags.hash);
  CUBIND_RETURN_IF_ERROR(CheckArtifactKey(key));

  SessionOptions options = flags.common.session;
  shim::ReadSilenceLimit(options);
  // What follows the daemon's answer is not tried again on another daemon, so it has its own
  // status.
  absl::Status afterwards;
  const absl::Status asked = Session(options).Stream(
      "ArtifactStream", Digest::Of(flags.hash).Hex().substr(0, 16),
      [&](GrpcCall& call, CallDeadline& deadline) {
        CUBIND_RETURN_IF_ERROR(call.Write(opening));
        v1::ArtifactReply reply;
        while (reply.has_waiting() || reply.message_case() == v1::ArtifactReply::MESSAGE_NOT_SET) {
          CUBIND_RETURN_IF_ERROR(call.Read(reply, deadline));
        }
        if (reply.has_found()) {
          afterwards = WriteFound(flags, key, reply.found());
        } else if (reply.has_turn()) {
          afterwards = UploadWhenMade(flags, key, call, deadline);
        } else {
          PrintOutcome({{"outcome", "absent"}, {"reason", reply.absent().reason()}});
        }
        return absl::OkStatus();
      });
  return asked.ok() ? afterwards : asked;
}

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
        // The turn must end with the caller, even if a fork of it keeps standard input open.
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        const absl::Status status = FetchOrUpload(*flags);
        return status.ok() ? 0 : Fail(status, /*json=*/true);
      }};
}

}  // namespace cubind
