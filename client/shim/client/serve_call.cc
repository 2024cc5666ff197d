#include "client/shim/client/serve_call.h"

#include <sys/stat.h>

#include <chrono>

#include "client/fallback_policy.h"
#include "client/session/session.h"
#include "client/shim/client/replay.h"
#include "client/shim/silence_limit.h"
#include "client/shim/tally.h"
#include "common/base/output_file.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/cuda/known_tools.h"
#include "common/plan/error_kind.h"
#include "engines/nvcc/plan/call.h"
#include "engines/nvcc/plan/engine.h"
#include "engines/nvcc/plan/private_names.h"
#include "engines/ptxas/plan/call.h"
#include "engines/ptxas/plan/engine.h"

namespace cubind::shim {
namespace {

using Reason = v1::UncachedCalls;
using Outcome = TallyEvent::Kind;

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

SessionOptions OptionsOfShim() {
  SessionOptions options{.names_job = true};
  ReadSilenceLimit(options);
  return options;
}

// Adds the source and the digest of the caller's compiler.
absl::Status CompleteRequest(ProgramCall& call, const Engine& engine) {
  v1::Request& request = call.request;
  // A pipe could not be read again by the real compiler, which also words these errors best.
  if (!S_ISREG(FileStamp::Of(request.name()).value_or(FileStamp()).mode)) {
    return Uncached(Reason::REASON_NOT_A_COMPILE, "the source is not a regular file");
  }
  for (const std::string& path : {call.output, call.depfile}) {
    if (path == "-") return Uncached(Reason::REASON_OPTION, "an output goes to standard output");
    if (!path.empty()) CUBIND_RETURN_IF_ERROR(CheckOutput(path, {request.name()}));
  }
  const absl::StatusOr<Tool> tool = KnowTool(engine, call.tool_files);
  if (!tool.ok()) return Uncached(Reason::REASON_UNKNOWN_COMPILER, tool.status().message());
  request.set_toolkit(tool->digest.Hex());
  CUBIND_ASSIGN_OR_RETURN(*request.mutable_source(),
                          ReadFile(request.name(), Limits().MessageBytes()));
  return absl::OkStatus();
}

// For an arch that the caller's ptxas does not know, asks for any ptxas that does. If there is
// none, the first reply stands, with advice.
v1::Reply WithAnotherPtxas(v1::Request request, v1::Reply refusal, Session& session) {
  request.clear_toolkit();
  v1::Reply reply = session.Compile(std::move(request));
  if (reply.has_command()) return reply;
  if (reply.error().kind() == v1::ERROR_KIND_UNSUPPORTED_ARCH) {
    absl::StrAppend(refusal.mutable_log(), "cubind: ", reply.error().message(), "\n");
  }
  return refusal;
}

// Two objects of one link cannot have been written to one path from one source.
std::string PlaceOf(const ProgramCall& call) {
  return absl::StrCat(FromWorkingFolder(call.request.name()), " ", FromWorkingFolder(call.output));
}

absl::StatusOr<v1::Reply> AskDaemon(ProgramCall& call, bool& daemon_unusable) {
  Session session(OptionsOfShim());
  v1::Reply reply = session.Compile(call.request);
  if (reply.error().needs_seed()) {
    call.request.mutable_command()->set_seed(EscapeInvalidUtf8(PlaceOf(call)));
    reply = session.Compile(call.request);
  }
  if (call.request.engine() == "ptxas" && reply.has_error() &&
      engines::ptxas::RefusedArch(reply.log())) {
    return WithAnotherPtxas(call.request, std::move(reply), session);
  }
  if (reply.has_command()) return reply;
  const v1::Error& error = reply.error();
  daemon_unusable =
      error.kind() == v1::ERROR_KIND_UNAVAILABLE || error.kind() == v1::ERROR_KIND_UNAUTHORIZED;
  const bool refused = error.kind() == v1::ERROR_KIND_INVALID_REQUEST ||
                       error.kind() == v1::ERROR_KIND_LIMIT_EXCEEDED;
  return Uncached(error.lacks_tool() ? Reason::REASON_MISSING_COMPILER
                  : refused          ? Reason::REASON_REFUSED
                                     : Reason::REASON_FAILURE,
                  error.message());
}

absl::StatusOr<int> Serve(const std::string& program, const std::vector<std::string>& arguments,
                          TallyEvent& event, bool& daemon_unusable) {
  const bool nvcc = event.engine == "nvcc";
  CUBIND_ASSIGN_OR_RETURN(ProgramCall call, (nvcc ? engines::nvcc::ReadCall
                                                  : engines::ptxas::ReadCall)(program, arguments));
  event.name = call.request.name();
  CUBIND_RETURN_IF_ERROR(
      CompleteRequest(call, nvcc ? engines::nvcc::GetEngine() : engines::ptxas::GetEngine()));
  CUBIND_ASSIGN_OR_RETURN(v1::Reply reply, AskDaemon(call, daemon_unusable));
  reply.set_image(
      engines::nvcc::WithOwnPrivateNames(std::move(*reply.mutable_image()), PlaceOf(call)));
  CUBIND_RETURN_IF_ERROR(Replay(call, reply));
  event.outcome = reply.has_error()                      ? Outcome::kFailed
                  : reply.cache() == v1::CACHE_TIER_MISS ? Outcome::kCompiled
                                                         : Outcome::kHit;
  event.compile_micros = static_cast<int64_t>(reply.compile_micros());
  if (!reply.notes().empty()) event.note = reply.notes(0);
  return reply.command().exit_code();
}

// It starts no daemon for this, and hardly waits for one.
void CountOnDaemon(const std::string& engine, Reason::Reason reason) {
  v1::UncachedCalls call;
  call.set_engine(engine);
  call.set_reason(reason);
  v1::CountUncachedReply reply;
  Session({.autostart = false, .silence_limit = std::chrono::milliseconds(200)})
      .Call("CountUncached", call, &reply)
      .IgnoreError();
}

}  // namespace

std::optional<int> ServeCall(const std::string& engine, const std::string& program,
                             const std::vector<std::string>& arguments) {
  const auto start = std::chrono::steady_clock::now();
  TallyEvent event{.engine = engine, .pid = getppid(), .program = engine};
  bool daemon_unusable = false;
  const absl::StatusOr<int> served = Serve(program, arguments, event, daemon_unusable);
  std::optional<int> code;
  if (served.ok()) {
    code = *served;
  } else {
    const Reason::Reason reason = ReasonIn(served.status(), Reason::REASON_OPTION);
    if (!daemon_unusable) CountOnDaemon(engine, reason);
    event.reason = std::string(served.status().message());
    event.outcome = reason == Reason::REASON_NOT_A_COMPILE ? Outcome::kSkipped : Outcome::kLocal;
    if (reason == Reason::REASON_FAILURE && FallbackPolicy::Required()) {
      PrintLine(absl::StrCat("CUBIND_REQUIRED is set, and this call of ", engine,
                             " cannot be served: ", event.reason));
      event.outcome = Outcome::kUnserved;
      code = 1;
    } else if (reason == Reason::REASON_MISSING_COMPILER || reason == Reason::REASON_FAILURE) {
      event.note = absl::StrCat(engine, " runs without the cache: ", event.reason);
    }
  }
  event.spent_micros = (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
  // Frameworks read or hide a compiler's messages, so `cubin run` says it if it can.
  if (!Tally(event) && !event.note.empty()) PrintOnce(event.note);
  return code;
}

}  // namespace cubind::shim
