#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <deque>
#include <iostream>
#include <memory>
#include <string>
#include <tuple>

#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "client/session/artifact_call.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/records/artifact.h"

namespace cubind {
namespace {

struct ArtifactFlags {
  CommonFlags common;
  std::string kind;
  std::string hash;
  std::string stem;
  std::string code;
};

// The caller is waiting for each line.
absl::Status PrintOutcome(const Json& line) {
  PrintJson(line);
  std::ignore = std::fflush(stdout);
  return absl::OkStatus();
}

absl::Status UploadWhenMade(ArtifactCall& call, const std::string& stem) {
  CUBIND_RETURN_IF_ERROR(PrintOutcome({{"outcome", "turn"}}));
  std::string line;
  // A line that was cut short would name only some of the files.
  if (!std::getline(std::cin, line) || std::cin.eof()) return absl::OkStatus();
  std::deque<std::string> contents;
  ArtifactCall::Files files;
  for (const absl::string_view suffix :
       absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty())) {
    CUBIND_RETURN_IF_ERROR(CheckArtifactSuffix(suffix));
    const std::string path = absl::StrCat(stem, ".", suffix);
    CUBIND_RETURN_IF_ERROR(CheckArtifactSize(FileStamp::Of(path).value_or(FileStamp()).size));
    CUBIND_ASSIGN_OR_RETURN(contents.emplace_back(), ReadFile(path));
    files.emplace_back(suffix, contents.back());
  }
  CUBIND_RETURN_IF_ERROR(call.Check(files));
  CUBIND_RETURN_IF_ERROR(call.Store(files, {}));
  return PrintOutcome({{"outcome", "stored"}});
}

absl::Status FetchOrUpload(const ArtifactFlags& flags) {
  // The turn must end with the caller, even if a fork of it keeps standard input open.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  v1::ArtifactKey key;
  key.set_kind(flags.kind);
  key.set_name(std::string(BaseNameOf(flags.stem)));
  key.set_hash(flags.hash);
  if (!flags.code.empty()) key.set_code(flags.code == "host" ? key.CODE_HOST : key.CODE_DEVICE);
  Session session(SessionOptionsForJob(flags.common.session));
  ArtifactCall call(session, key);
  do {
    CUBIND_RETURN_IF_ERROR(call.Fetch(/*waits=*/true));
  } while (call.reply().has_waiting());
  if (call.reply().has_turn()) return UploadWhenMade(call, flags.stem);
  if (!call.reply().has_found()) {
    return PrintOutcome({{"outcome", "absent"}, {"reason", call.reply().absent().reason()}});
  }
  std::string buffer(call.FoundBytes(), '\0');
  const absl::StatusOr<ArtifactCall::Files> files = call.Read(buffer.data());
  if (absl::IsNotFound(files.status())) return UploadWhenMade(call, flags.stem);
  if (!files.ok()) {
    return PrintOutcome({{"outcome", "absent"}, {"reason", std::string(files.status().message())}});
  }
  Json suffixes = Json::array();
  for (const auto& [suffix, data] : *files) {
    CUBIND_RETURN_IF_ERROR(WriteFileAtomically(absl::StrCat(flags.stem, ".", suffix), data));
    suffixes.push_back(suffix);
  }
  return PrintOutcome({{"outcome", "found"},
                       {"suffixes", suffixes},
                       {"compile_micros", call.reply().found().compile_micros()}});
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
           {.names = "--code",
            .value_name = "WHERE",
            .help = "Mark the files as code for the `device` or for the `host`",
            .target = &flags->code,
            .choices = {"device", "host"}},
           {"--json", "", "Has no effect: this command always prints JSON", &flags->common.json}}),
      .run = [flags] {
        const absl::Status status = FetchOrUpload(*flags);
        return status.ok() ? 0 : Fail(status, /*json=*/true);
      }};
}

}  // namespace cubind
