#include "client/shim/client/serve_call.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "client/fallback_policy.h"
#include "client/session/request_tally.h"
#include "client/session/session.h"
#include "client/shim/client/real_run.h"
#include "client/shim/variables.h"
#include "common/base/output_file.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/process_info.h"
#include "common/base/text.h"
#include "common/cuda/known_tools.h"
#include "common/plan/cache_wrappers.h"
#include "common/plan/engine_client.h"
#include "common/plan/error_kind.h"
#include "engines/list.h"

namespace cubind::shim {
namespace {

using Reason = v1::UncachedCalls;
using Outcome = TallyEvent::Kind;

// What is known of the call so far.
struct Progress {
  TallyEvent event;
  // Empty if the command line is not one that cubind serves.
  std::optional<ExecutableCall> call;
  bool daemon_unusable = false;
  // Whether the daemon ran the compiler, and that failed.
  bool compile_failed = false;
  // The daemon's files, if they could not be written.
  std::vector<OutputFile> unwritten;
};

void PrintLine(absl::string_view text) {
  WriteAll(STDERR_FILENO, absl::StrCat("cubind: ", text, "\n"));
}

// Each call is a process of its own, so a file remembers what has been said.
void PrintOnce(const std::string& text) {
  const absl::StatusOr<std::string> folder = PerUserFolder();
  if (!folder.ok()) return;
  const std::string mark = absl::StrCat(*folder, "/said-", Digest::Of(text).Hex().substr(0, 16));
  if (UniqueFd(open(mark.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) PrintLine(text);
}

// An assembler removes an old object, or a symlink to one, unless that is empty. A name such as
// /dev/stderr is kept all the same.
bool IsRemovedFirst(const ExecutableCall& call, const std::string& path) {
  if (!call.replaces_output || path != call.output || FolderOf(path) == "/dev") return false;
  const FileStamp old = FileStamp::Of(path).value_or(FileStamp());
  return S_ISREG(old.mode) && old.size > 0;
}

// Adds the source and the digest of the caller's compiler.
absl::Status CompleteRequest(ExecutableCall& call, const Engine& engine) {
  v1::Request& request = call.request;
  std::vector<std::string> sources = call.other_sources;
  sources.push_back(request.name());
  for (const std::string& source : sources) {
    // A pipe could not be read again by the real compiler, which also words these errors best.
    if (!S_ISREG(FileStamp::Of(source).value_or(FileStamp()).mode))
      return Uncached(Reason::REASON_NOT_A_COMPILE, "the source is not a regular file");
  }
  std::vector<std::string> outputs = {call.output, call.depfile};
  for (const auto& [name, path] : call.other_outputs) outputs.push_back(path);
  for (const std::string& path : outputs) {
    if (path == "-") return Uncached(Reason::REASON_OPTION, "an output goes to standard output");
    if (path.empty()) continue;
    CUBIND_RETURN_IF_ERROR(CheckOutput(path, sources));
    // Renaming would replace a read-only file, on which the real executable may fail.
    if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) return CannotWrite(path);
    if (struct stat file{}; stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode) &&
                            file.st_nlink > 1 && !IsRemovedFirst(call, path))
      return Uncached(Reason::REASON_ENVIRONMENT, "an output has another hard link");
  }
  const absl::StatusOr<Tool> tool = KnowTool(engine, call.tool_files);
  if (!tool.ok()) return Uncached(Reason::REASON_UNKNOWN_COMPILER, tool.status().message());
  request.set_toolkit(tool->digest.Hex());
  CUBIND_ASSIGN_OR_RETURN(*request.mutable_source(),
                          ReadFile(request.name(), Limits().MessageBytes()));
  return absl::OkStatus();
}

// Fails unless the compiler succeeded on the daemon.
absl::StatusOr<v1::Reply> AskDaemon(const EngineClient& client, ExecutableCall& call,
                                    Progress& progress) {
  auto session = std::make_unique<Session>(SessionOptionsForJob());
  const auto add_seed = [&](const v1::Reply& refusal, v1::Request& request) {
    if (!refusal.error().needs_seed()) return false;
    request.mutable_command()->set_seed(EscapeInvalidUtf8(call.Place()));
    return true;
  };
  const auto send = [&](v1::Request request) {
    return session->Compile(std::move(request), {.remedy = add_seed});
  };
  CUBIND_ASSIGN_OR_RETURN(v1::Reply reply, client.Send(call, send));
  if (!reply.notes().empty()) progress.event.note = reply.notes(0);
  if (reply.has_command() && !reply.has_error()) {
    // The process is about to end, which frees its thousands of Lookups sooner.
    std::ignore = session.release();
    return reply;
  }
  const v1::Error& error = reply.error();
  progress.compile_failed = reply.has_command();
  if (progress.compile_failed) {
    return Uncached(Reason::REASON_FAILURE,
                    absl::StrCat("it failed on the daemon, but not here: ", error.message()));
  }
  progress.daemon_unusable = FallbackPolicy::DaemonIsUnusable(error);
  return Uncached(UncachedReasonFor(error), error.message());
}

// Succeeds if the call has been served, with exit code 0. Otherwise nothing has been printed.
absl::Status Serve(const std::string& executable, const std::vector<std::string>& arguments,
                   Progress& progress) {
  const EngineClient& client = ClientOf(progress.event.engine);
  std::vector<std::string> words = arguments;
  words.insert(words.begin(), executable);
  CUBIND_ASSIGN_OR_RETURN(words, WithoutCacheWrappers(std::move(words)));
  // A compiler that this process starts, as for a link, is part of the same call.
  setenv(kRealCompilerVariable, "1", 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  CUBIND_ASSIGN_OR_RETURN(progress.call,
                          client.ReadCall(words[0], {words.begin() + 1, words.end()}));
  ExecutableCall& call = *progress.call;
  progress.event.name = call.request.name();
  CUBIND_RETURN_IF_ERROR(CompleteRequest(call, client.engine()));
  CUBIND_ASSIGN_OR_RETURN(v1::Reply reply, AskDaemon(client, call, progress));
  if (!call.depfile.empty())
    progress.unwritten.push_back({call.depfile, reply.command().dependencies()});
  if (!call.output.empty())
    progress.unwritten.push_back({call.output, std::move(*reply.mutable_image())});
  for (const auto& [name, content] : reply.command().other_outputs()) {
    if (call.other_outputs.contains(name))
      progress.unwritten.push_back({call.other_outputs[name], content});
  }
  if (IsRemovedFirst(call, call.output)) unlink(call.output.c_str());
  for (const OutputFile& file : progress.unwritten)
    CUBIND_RETURN_IF_ERROR(WriteOutput(file.path, file.content));
  WriteAll(STDERR_FILENO, call.warnings + reply.log());
  WriteAll(STDOUT_FILENO, reply.command().standard_output());
  NoteReply(progress.event, reply);
  return absl::OkStatus();
}

// Leaves the call to the real executable, for this `cause`. The result is as ServeCall's.
std::optional<int> FallBack(const absl::Status& cause, Progress& progress) {
  TallyEvent& event = progress.event;
  std::optional<int> code;
  // The real executable confirms a failure. Its messages and partial outputs are exact, and it
  // alone can tell a wrong source from trouble on the daemon's machine.
  if (progress.compile_failed && (code = AwaitRealExecutable()) != 0) {
    event.outcome = Outcome::kFailed;
    return code;
  }
  const Reason::Reason reason = ReasonIn(cause, Reason::REASON_OPTION);
  const absl::Cleanup count = [&] {
    if (!progress.daemon_unusable) CountUncached(event, event.engine, reason);
  };
  event.reason = std::string(cause.message());
  event.outcome = reason == Reason::REASON_NOT_A_COMPILE ? Outcome::kSkipped : Outcome::kLocal;
  if (reason == Reason::REASON_FAILURE && FallbackPolicy::Required()) {
    WriteAll(STDERR_FILENO, FallbackPolicy::Forbid(event));
    return 1;
  }
  if (reason == Reason::REASON_MISSING_COMPILER || reason == Reason::REASON_FAILURE)
    event.note = absl::StrCat(event.engine, " runs without the cache: ", event.reason);

  // Waiting also times the call.
  if (!progress.compile_failed) code = AwaitRealExecutable();
  if (code != 0 || !progress.call || event.outcome == Outcome::kSkipped) return code;
  const absl::Status whole = CheckRealOutputs(*progress.call, progress.unwritten);
  if (!whole.ok()) PrintLine(whole.message());
  return whole.ok() ? 0 : 1;
}

}  // namespace

std::optional<int> ServeCall(const std::string& engine, const std::string& executable,
                             const std::vector<std::string>& arguments) {
  Progress progress{
      .event = {.engine = engine,
                .pid = getppid(),
                .caller_pid = ReadProcessInfo(getppid()).value_or(ProcessInfo()).parent,
                .program = engine}};
  const absl::Status served = Serve(executable, arguments, progress);
  const std::optional<int> code = served.ok() ? 0 : FallBack(served, progress);
  TallyEvent& event = progress.event;
  // Frameworks read or hide a compiler's messages, so `cubin run` says it if it can.
  if (!TallyFinished(event) && !event.note.empty()) PrintOnce(event.note);
  return code;
}

}  // namespace cubind::shim
