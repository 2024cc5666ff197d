#include "client/shim/nvrtc_programs.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "absl/strings/match.h"
#include "client/core/table_lock.h"
#include "client/fallback_policy.h"
#include "client/host_guards.h"
#include "client/session/request_tally.h"
#include "client/shim/job_session.h"
#include "client/shim/nvrtc_origins.h"
#include "client/shim/toolkit_pins.h"
#include "common/base/files.h"
#include "common/base/process.h"

namespace cubind::shim {
namespace {

// From nvrtcResult.
constexpr int kNvrtcOutOfMemory = 1;
constexpr int kInvalidOption = 5;
constexpr int kCompilation = 6;
constexpr int kNoNameExpressionsAfterCompilation = 8;
constexpr int kNameExpressionNotValid = 10;
constexpr int kInternalError = 11;
constexpr int kCancelled = 16;

// The log's place among the outputs.
constexpr v1::Format kLog = v1::FORMAT_UNSPECIFIED;

// What NVRTC would hold after the compile.
struct Answer {
  // The log and the PTX are without their closing NUL.
  std::map<v1::Format, std::string> outputs;
  // Unset until a compile has succeeded.
  std::optional<std::map<std::string, std::string>> lowered_names;
};

struct ProgramState {
  NvrtcCall call;
  // The flow callback, which is polled during a compile on the caller's thread. May be empty.
  std::function<bool()> is_cancelled;
  // At most one of these is set.
  std::optional<Answer> answer;
  bool compiled_in_process = false;
};

// The map is under LockTables().
auto& program_states = *new std::unordered_map<NvrtcProgram, ProgramState>;
constinit FallbackPolicy fallback;
constinit std::atomic<int64_t> uncounted_load_micros = 0;

// Null for an NvrtcProgram that was not made through the shim.
ProgramState* StateOf(NvrtcProgram program) {
  const auto lock = LockTables();
  const auto found = program_states.find(program);
  return found == program_states.end() ? nullptr : &found->second;
}

// Null unless the shim answers for this NvrtcProgram.
Answer* AnswerOf(NvrtcProgram program) {
  ProgramState* state = StateOf(program);
  return state != nullptr && state->answer ? &*state->answer : nullptr;
}

bool HasNull(Strings strings, int count) {
  return count > 0 && (strings == nullptr || std::count(strings, strings + count, nullptr) != 0);
}

// A source that fails in a later stage, such as the assembler, still has outputs, and not always
// the same error code. The daemon keeps neither.
bool FailedInFrontEnd(const v1::Reply& reply) {
  return reply.error().kind() == v1::ERROR_KIND_COMPILE_ERROR &&
         (absl::StrContains(reply.log(), " detected in the compilation of ") ||
          absl::StrContains(reply.log(), "catastrophic error"));
}

v1::Reply AskDaemon(const ProgramState& state) {
  // Only some releases of NVRTC read this variable, and they do not say how they split it.
  if (!GetEnv("NVRTC_APPEND_FLAGS").empty()) {
    return FailedReply(
        InvalidRequest("NVRTC_APPEND_FLAGS is set; unset it, and give its options in the program"));
  }
  if (!fallback.ShouldAskDaemon())
    return FailedReply(Unavailable("the daemon failed a moment ago"));

  const WriteSignalGuard guard;
  v1::Request request = state.call.request;
  if (const absl::Status pinned = PinToolkit(state.call, request); !pinned.ok())
    return FailedReply(pinned);
  // Every output is fetched now. When the program reads one, the daemon or a header may be gone.
  for (const v1::Format format : {v1::FORMAT_CUBIN, v1::FORMAT_PTX, v1::FORMAT_LTOIR})
    request.add_extra_outputs(format);
  request.set_omit_image(true);

  // A daemon that was restarted has forgotten the toolkits that it was told of.
  const auto pin_again = [&](v1::Reply& refusal, v1::Request& refused) {
    if (refusal.error().kind() != v1::ERROR_KIND_INVALID_REQUEST) return false;
    const absl::Status pinned = PinToolkit(state.call, refused, /*anew=*/true);
    if (!pinned.ok()) refusal = FailedReply(pinned);
    return pinned.ok();
  };
  std::optional<Canceller> canceller;
  if (state.is_cancelled) canceller.emplace(state.is_cancelled);
  return JobSession().Compile(
      std::move(request), {.canceller = canceller ? &*canceller : nullptr, .remedy = pin_again});
}

// Keeps the outputs, and returns `code`. An NvrtcProgram can be compiled again. NVRTC then replaces
// the log and the PTX, but keeps other outputs until there are new ones.
int TakeAnswer(ProgramState& state, int code, v1::Reply reply = {}) {
  Answer& answer = state.answer ? *state.answer : state.answer.emplace();
  answer.outputs[kLog] = std::move(*reply.mutable_log());
  answer.outputs.erase(v1::FORMAT_PTX);
  for (v1::Output& output : *reply.mutable_outputs()) {
    if (!output.content().empty())
      answer.outputs[output.format()] = std::move(*output.mutable_content());
  }
  if (code == 0)
    answer.lowered_names.emplace(reply.lowered_names().begin(), reply.lowered_names().end());
  return code;
}

// Returns the nvrtcResult, and records in `state` whether the shim or NVRTC holds the outputs.
int Serve(ProgramState& state, const std::function<int()>& compile_in_process, TallyEvent& event) {
  if (state.is_cancelled && state.is_cancelled()) return TakeAnswer(state, kCancelled);
  v1::Reply reply = AskDaemon(state);
  const v1::Error& error = reply.error();
  if (error.kind() == v1::ERROR_KIND_CANCELLED) return TakeAnswer(state, kCancelled);
  if (!reply.has_error() || FailedInFrontEnd(reply)) {
    NoteReply(event, reply);
    if (!reply.notes().empty()) event.note = *reply.notes().rbegin();
    const int code = reply.has_error() ? kCompilation : 0;
    return TakeAnswer(state, code, std::move(reply));
  }

  event.reason = error.message();
  // If the request itself may be wrong, the program's NVRTC compiles it even under CUBIND_REQUIRED,
  // so that the program gets NVRTC's own error code and log.
  const bool maybe_bad_request = error.kind() == v1::ERROR_KIND_COMPILE_ERROR ||
                                 error.kind() == v1::ERROR_KIND_INVALID_REQUEST ||
                                 error.kind() == v1::ERROR_KIND_UNSUPPORTED_ARCH;
  int code = maybe_bad_request ? compile_in_process() : 0;
  if (code == 0 && FallbackPolicy::Required()) {
    v1::Reply refusal;
    refusal.set_log(FallbackPolicy::Forbid(event));
    fallback.WarnOnce(refusal.log());
    return TakeAnswer(state, kInternalError, std::move(refusal));
  }
  if (code == 0) fallback.FellBack(error);
  if (!maybe_bad_request) code = compile_in_process();
  event.outcome = TallyEvent::Kind::kLocal;
  if (!FallbackPolicy::DaemonIsUnusable(error))
    CountUncached(event, event.engine, UncachedReasonFor(error));
  // After a wrong option, NVRTC lets the caller try again.
  state.compiled_in_process = code != kInvalidOption;
  state.answer.reset();
  return code;
}

int Create(int (*real)(NvrtcProgram*, const char*, const char*, int, Strings, Strings),
           NvrtcProgram* program, const char* source, const char* name, int count, Strings contents,
           Strings names) {
  const int code = real(program, source, name, count, contents, names);
  Dl_info library{};
  if (code != 0 || source == nullptr || HasNull(contents, count) || HasNull(names, count) ||
      dladdr(reinterpret_cast<const void*>(real), &library) == 0) {
    return code;
  }
  ProgramState state{.call = {FromWorkingFolder(library.dli_fname), library.dli_fbase}};
  v1::Request& request = state.call.request;
  request.set_verbatim(true);
  request.set_source(source);
  request.set_name(name == nullptr || *name == '\0' ? "default_program" : name);
  for (int i = 0; i < count; ++i) {
    v1::Header& header = *request.add_headers();
    header.set_name(names[i]);
    header.set_content(contents[i]);
  }
  const auto lock = LockTables();
  program_states.insert_or_assign(*program, std::move(state));
  return code;
}

int Destroy(int (*real)(NvrtcProgram*), NvrtcProgram* program) {
  // The state is erased first, because NVRTC may give the same address to another thread at once.
  if (const auto lock = LockTables(); program != nullptr) program_states.erase(*program);
  return real(program);
}

int AddNameExpression(int (*real)(NvrtcProgram, const char*), NvrtcProgram program,
                      const char* text) {
  ProgramState* state = StateOf(program);
  if (state != nullptr && state->answer && text != nullptr)
    return kNoNameExpressionsAfterCompilation;
  const int code = real(program, text);
  if (code == 0 && state != nullptr) state->call.request.add_name_expressions(text);
  return code;
}

int SetFlowCallback(int (*real)(NvrtcProgram, FlowCallback, void*), NvrtcProgram program,
                    FlowCallback callback, void* payload) {
  const int code = real(program, callback, payload);
  if (ProgramState* state = StateOf(program); code == 0 && state != nullptr && callback != nullptr)
    state->is_cancelled = [=] { return callback(payload, nullptr) == 1; };
  return code;
}

int Compile(int (*real)(NvrtcProgram, int, Strings), NvrtcProgram program, int count,
            Strings options) {
  const auto compile_in_process = [&] { return real(program, count, options); };
  ProgramState* state = StateOf(program);
  if (state == nullptr || count < 0 || HasNull(options, count)) return compile_in_process();
  v1::Request& request = state->call.request;
  request.clear_options();
  for (int i = 0; i < count; ++i) request.add_options(options[i]);
  if (state->compiled_in_process) return compile_in_process();

  TallyEvent event = EventOf(request);
  event.spent_micros = uncounted_load_micros.exchange(0);
  event.start_micros -= event.spent_micros;
  const int code = Serve(*state, compile_in_process, event);
  TallyFinished(event);
  return code;
}

int GetLoweredName(int (*real)(NvrtcProgram, const char*, const char**), NvrtcProgram program,
                   const char* text, const char** name) {
  const Answer* answer = AnswerOf(program);
  if (answer == nullptr || !answer->lowered_names || text == nullptr || name == nullptr)
    return real(program, text, name);
  const auto found = answer->lowered_names->find(text);
  *name = found == answer->lowered_names->end() ? nullptr : found->second.c_str();
  return *name == nullptr ? kNameExpressionNotValid : 0;
}

size_t SizeOf(Answer& answer, v1::Format output) {
  const bool has_closing_nul = output == kLog || output == v1::FORMAT_PTX;
  return answer.outputs[output].size() + (has_closing_nul ? 1 : 0);
}

template <v1::Format kOutput>
int GetSize(int (*real)(NvrtcProgram, size_t*), NvrtcProgram program, size_t* size) {
  Answer* answer = AnswerOf(program);
  if (answer == nullptr || size == nullptr) return real(program, size);
  *size = SizeOf(*answer, kOutput);
  return 0;
}

template <v1::Format kOutput>
int Get(int (*real)(NvrtcProgram, char*), NvrtcProgram program, char* buffer) {
  ProgramState* state = StateOf(program);
  if (state == nullptr || buffer == nullptr) return real(program, buffer);
  if (state->answer) {
    std::memcpy(buffer, state->answer->outputs[kOutput].c_str(), SizeOf(*state->answer, kOutput));
  } else if (const int code = real(program, buffer)) {
    return code;
  }
  if (kOutput == v1::FORMAT_PTX) RememberPtx(buffer, state->call);
  return 0;
}

template <auto kHandler>
constexpr auto kGuarded = [](auto... arguments) -> int {
  return CallGuarded(kNvrtcOutOfMemory, [&] { return kHandler(arguments...); });
};

}  // namespace

constexpr NvrtcHandlers kNvrtcHandlers = {
    .nvrtcCreateProgram = kGuarded<Create>,
    .nvrtcDestroyProgram = kGuarded<Destroy>,
    .nvrtcAddNameExpression = kGuarded<AddNameExpression>,
    .nvrtcSetFlowCallback = kGuarded<SetFlowCallback>,
    .nvrtcCompileProgram = kGuarded<Compile>,
    .nvrtcGetLoweredName = kGuarded<GetLoweredName>,
    .nvrtcGetProgramLogSize = kGuarded<GetSize<kLog>>,
    .nvrtcGetProgramLog = kGuarded<Get<kLog>>,
    .nvrtcGetPTXSize = kGuarded<GetSize<v1::FORMAT_PTX>>,
    .nvrtcGetPTX = kGuarded<Get<v1::FORMAT_PTX>>,
    .nvrtcGetCUBINSize = kGuarded<GetSize<v1::FORMAT_CUBIN>>,
    .nvrtcGetCUBIN = kGuarded<Get<v1::FORMAT_CUBIN>>,
    .nvrtcGetLTOIRSize = kGuarded<GetSize<v1::FORMAT_LTOIR>>,
    .nvrtcGetLTOIR = kGuarded<Get<v1::FORMAT_LTOIR>>,
    .nvrtcGetNVVMSize = kGuarded<GetSize<v1::FORMAT_LTOIR>>,
    .nvrtcGetNVVM = kGuarded<Get<v1::FORMAT_LTOIR>>,
};

void AddLoadTime(std::chrono::microseconds time) { uncounted_load_micros += time.count(); }

}  // namespace cubind::shim
