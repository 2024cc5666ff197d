// A call runs on its caller's thread, and has a connection to itself for as long as it lasts. The
// threads share only State, whose parts have their own locks.
#include "client/session/session.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/fallback_policy.h"
#include "client/host_guards.h"
#include "client/session/answerer.h"
#include "client/session/disk_files.h"
#include "client/session/hit_cache.h"
#include "client/session/job_info.h"
#include "client/session/recorder.h"
#include "client/session/request_tally.h"
#include "client/session/route.h"
#include "client/shim/variables.h"
#include "client/transport/back_off.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"

namespace cubind {
namespace {

constexpr uint64_t kLookupSetBudget = 64 << 20;

SessionOptions WithEnvironment(SessionOptions options) {
  for (const absl::string_view path :
       absl::StrSplit(GetEnv("CUBIND_ALLOW_READ"), ':', absl::SkipEmpty())) {
    options.allow_read.emplace_back(path);
  }
  for (std::string& path : options.allow_read) {
    if (!path.empty()) path = AbsolutePath(path);
  }
  if (options.record.empty()) options.record = GetEnv("CUBIND_RECORD");
  if (!options.record.empty()) options.record = AbsolutePath(options.record);
  return options;
}

absl::Status NotUtf8(absl::string_view text) {
  return InvalidRequest(Quoted(text), " is not UTF-8, as names and options must be; rename it");
}

// Protobuf sends a string field that is not UTF-8, but the daemon could not parse the request.
absl::Status CheckTextFields(const v1::Request& request) {
  absl::Status status;
  const auto check = [&](const std::string& text) {
    if (!IsUtf8(text)) status = NotUtf8(text);
  };
  check(request.name());
  check(request.toolkit());
  check(request.engine());
  check(request.command().program());
  check(request.command().host_compiler());
  check(request.command().seed());
  for (const std::string& variable : request.command().environment()) check(variable);
  for (const std::string& option : request.options()) check(option);
  for (const std::string& expression : request.name_expressions()) check(expression);
  for (const v1::Header& header : request.headers()) check(header.name());
  for (const v1::LinkInput& input : request.link()) check(input.name());
  for (const v1::Target& target : request.targets()) check(target.arch());
  return status;
}

}  // namespace

// The state of a Session in one process. A forked child makes its own and never touches its
// parent's: another thread may have held a lock at the fork, and the child may have reused the
// descriptors.
struct Session::State {
  State(const SessionOptions& options, const Dialer& dialer)
      : channel([&dialer](Rpc& rpc, const Address& where) {
          return dialer.Open(rpc.method, where, rpc.route, rpc.deadline);
        }),
        recorder(options.record),
        hits(options.cache_bytes) {}

  const pid_t pid = getpid();
  // The parent's State, kept only so that leak checkers can still reach it.
  const State* inherited = nullptr;
  Channel channel;
  FileIndex files;
  LookupSetCache sets{kLookupSetBudget};
  Recorder recorder;
  HitCache hits;
};

SessionOptions SessionOptionsForJob(SessionOptions options, bool warns) {
  constexpr double kDay = 86400;
  options.names_job = options.backs_off = true;
  const std::string text = GetEnv(shim::kSilenceVariable);
  if (double seconds = 0; absl::SimpleAtod(text, &seconds) && seconds >= 0.001 && seconds <= kDay) {
    options.silence_limit = std::chrono::milliseconds(std::llround(1000 * seconds));
  } else if (warns && !text.empty()) {
    PrintWarning(absl::StrCat("cubind: ignoring ", shim::kSilenceVariable,
                              ", which must be a number of seconds such as 2.5\n"));
  }
  return options;
}

v1::Reply FailedReply(const absl::Status& status) {
  v1::Reply reply;
  *reply.mutable_error() = ToError(status);
  return reply;
}

std::string AbsolutePath(const std::string& path) {
  if (absl::StartsWith(path, "/")) return path;
  std::array<char, PATH_MAX> buffer{};
  const char* folder = getcwd(buffer.data(), buffer.size()) == nullptr ? "/" : buffer.data();
  return path.empty() ? folder : JoinPath(folder, path);
}

Session::Session(SessionOptions options)
    : options_(WithEnvironment(std::move(options))),
      dialer_(options_.address, options_.autostart, options_.credentials),
      state_(new State(options_, dialer_)) {}

Session::~Session() {
  if (const State* state = state_; state->pid == getpid()) delete state;
}

Session::State& Session::CurrentState() const {
  State* state = state_;
  if (state->pid == getpid()) return *state;
  auto fresh = std::make_unique<State>(options_, dialer_);
  fresh->inherited = state;
  return state_.compare_exchange_strong(state, fresh.get()) ? *fresh.release() : *state;
}

v1::Reply Session::Compile(v1::Request request, const CallOptions& options) {
  request.set_working_directory(AbsolutePath(request.working_directory()));
  // A replay is not recorded: its files are not on this disk.
  const bool records = !options_.record.empty() && options.files == nullptr;
  if (records || NotesUsedEntries()) request.set_report_reads(true);
  State& state = CurrentState();
  if (options_.names_job && request.verbatim()) {
    if (std::optional<v1::JobInfo> job = DescribeJob()) *request.mutable_job() = *std::move(job);
  }
  request.set_client_caches(options.files == nullptr && state.hits.Covers(request));
  if (request.client_caches()) {
    if (std::optional<v1::Reply> kept = state.hits.Find(request, state.files))
      return *std::move(kept);
  }
  v1::ClientMessage opening;
  *opening.mutable_request() = std::move(request);
  absl::StatusOr<v1::Reply> reply = AskDaemon(opening, options);
  if (reply.ok() && records) state.recorder.Add(opening.request(), *reply);
  if (reply.ok() && !reply->has_error()) std::ranges::for_each(reply->entry_keys(), NoteUsedEntry);
  return reply.ok() ? *std::move(reply) : FailedReply(reply.status());
}

absl::StatusOr<Rpc> Session::NewRpc(absl::string_view method, const CallOptions& options,
                                    bool keep_alive, std::chrono::milliseconds timeout) const {
  Rpc rpc{.method = method,
          .deadline = {std::max(options_.silence_limit, options.silence_limit), timeout,
                       options.canceller},
          .keep_alive = keep_alive,
          .starts_daemon = dialer_.may_start_daemon(),
          .backs_off = options_.backs_off && !FallbackPolicy::Required()};
  // Working out the user's own address takes several system calls, and an idle call has it already.
  const std::optional<Address> idle =
      keep_alive && is_per_user() ? CurrentState().channel.LastIdleAddress() : std::nullopt;
  CUBIND_ASSIGN_OR_RETURN(rpc.addresses, idle ? std::vector{*idle} : dialer_.addresses());
  return rpc;
}

absl::StatusOr<v1::Reply> Session::AskDaemon(v1::ClientMessage& opening,
                                             const CallOptions& options) {
  CUBIND_RETURN_IF_ERROR(CheckTextFields(opening.request()));
  // A large request is checked against the daemon's limits before it is uploaded.
  if (const size_t bytes = opening.ByteSizeLong(); bytes > Limits().file_bytes) {
    CUBIND_ASSIGN_OR_RETURN(const Limits limits, FetchLimits(options));
    CUBIND_RETURN_IF_ERROR(limits.Check(opening.request()));
    CUBIND_RETURN_IF_ERROR(limits.CheckMessage(bytes));
  }
  v1::Request& request = *opening.mutable_request();
  CUBIND_ASSIGN_OR_RETURN(Rpc rpc, NewRpc("CompileStream", options, /*keep_alive=*/true,
                                          std::chrono::milliseconds(request.timeout_ms())));
  if (!std::ranges::all_of(rpc.addresses, &Address::is_unix)) rpc.route = RouteOf(request);
  v1::Reply reply;
  rpc.exchange = [&](std::unique_ptr<GrpcCall>& call, CallDeadline& deadline) {
    const auto sent = std::chrono::system_clock::now();
    CUBIND_ASSIGN_OR_RETURN(reply, Converse(*call, opening, options, deadline));
    TallyWorkers(request, reply, sent);
    const v1::ErrorKind kind = reply.error().kind();
    const bool refused = kind == v1::ERROR_KIND_UNAVAILABLE || kind == v1::ERROR_KIND_OVERLOADED;
    return refused ? ToStatus(reply.error()) : absl::OkStatus();
  };
  rpc.remedy = [&, offered = false, asked = false](const absl::Status& status) mutable {
    if (absl::IsResourceExhausted(status) && options.waits_for_room) {
      const uint32_t pause = std::clamp(reply.error().retry_after_ms(), 50U, 5000U);
      rpc.deadline.Pause(std::chrono::milliseconds(pause)).IgnoreError();
      return true;
    }
    if (!status.ok() || !reply.has_error()) return false;
    if (reply.error().lacks_tool() && request.has_command())
      return !std::exchange(offered, true) && OfferTool(request, *reply.mutable_error());
    return options.remedy && !std::exchange(asked, true) && options.remedy(reply, request);
  };
  const absl::Status status = CurrentState().channel.Run(rpc);
  // An overloaded daemon's Reply says how long to wait, which a status cannot.
  if (status.ok() ||
      (absl::IsResourceExhausted(status) && reply.error().kind() == v1::ERROR_KIND_OVERLOADED)) {
    return reply;
  }
  return status;
}

// Only the user's own daemon takes it.
bool Session::OfferTool(const v1::Request& request, v1::Error& refusal) {
  const absl::Status added =
      AddToolkit(JoinPath(request.working_directory(), request.command().program()),
                 request.engine(), request.command().host_compiler())
          .status();
  if (absl::IsInvalidArgument(added)) refusal.set_message(std::string(added.message()));
  return added.ok();
}

absl::StatusOr<v1::Reply> Session::Converse(GrpcCall& call, const v1::ClientMessage& opening,
                                            const CallOptions& options, CallDeadline& deadline) {
  State& state = CurrentState();
  Answerer answerer(state.sets, opening.request().working_directory());
  std::optional<ReadPolicy> policy;
  const auto disk_files = [&](uint64_t size_limit) {
    if (!call.peer_is_own_user() && !policy) policy.emplace(opening.request(), options_.allow_read);
    return DiskFiles(state.files, size_limit > 0 ? size_limit : std::numeric_limits<int>::max(),
                     policy ? &*policy : nullptr);
  };
  CUBIND_RETURN_IF_ERROR(call.Write(opening));
  v1::DaemonMessage incoming;
  while (true) {
    CUBIND_RETURN_IF_ERROR(call.Read(incoming, deadline));
    if (incoming.has_reply()) break;
    if (!incoming.has_question()) continue;

    DiskFiles disk = disk_files(incoming.question().size_limit());
    v1::ClientMessage outgoing;
    *outgoing.mutable_answer() = answerer.Answer(
        *incoming.mutable_question(), options.files != nullptr ? *options.files : disk,
        options.files != nullptr || policy ? nullptr : options.file_cache);
    CUBIND_RETURN_IF_ERROR(call.Write(outgoing));
  }
  if (opening.request().client_caches()) {
    DiskFiles disk = disk_files(0);
    state.hits.Keep(opening.request(), *incoming.mutable_reply(), answerer,
                    call.peer_is_own_user() ? nullptr : &disk);
  }
  answerer.CompleteReads(*incoming.mutable_reply());
  return std::move(*incoming.mutable_reply());
}

absl::Status Session::Call(absl::string_view method, const google::protobuf::MessageLite& request,
                           google::protobuf::MessageLite* reply, const CallOptions& options) {
  const auto exchange = [&](std::unique_ptr<GrpcCall>& call, CallDeadline& deadline) {
    CUBIND_RETURN_IF_ERROR(call->Write(request, /*last=*/true));
    return call->Read(*reply, deadline);
  };
  return Stream(method, "", exchange, options);
}

absl::Status Session::Stream(absl::string_view method, std::string route, Exchange exchange,
                             const CallOptions& options) {
  CUBIND_ASSIGN_OR_RETURN(Rpc rpc, NewRpc(method, options, options.keep_alive));
  rpc.route = std::move(route);
  rpc.exchange = std::move(exchange);
  return CurrentState().channel.Run(rpc);
}

bool Session::IsBackingOff() const {
  const absl::StatusOr<std::vector<Address>> addresses = dialer_.addresses();
  return addresses.ok() && BackOff(*addresses, options_.silence_limit).IsOn();
}

absl::StatusOr<Address> Session::address() const {
  CUBIND_ASSIGN_OR_RETURN(std::vector<Address> addresses, dialer_.addresses());
  return CurrentState().channel.Order(std::move(addresses), "").front();
}

absl::StatusOr<Limits> Session::FetchLimits(const CallOptions& options) {
  v1::CapabilitiesReply reply;
  CUBIND_RETURN_IF_ERROR(Call("Capabilities", v1::CapabilitiesRequest(), &reply, options));
  return Limits::FromMessage(reply.limits());
}

absl::StatusOr<v1::ToolkitInfo> Session::AddToolkit(const std::string& path,
                                                    const std::string& engine,
                                                    const std::string& host_compiler) {
  v1::AddToolkitRequest request;
  request.set_engine(engine);
  request.set_host_compiler(host_compiler);
  request.set_path(AbsolutePath(path));
  if (!IsUtf8(request.path())) return NotUtf8(request.path());
  v1::ToolkitInfo toolkit;
  // The daemon reads and probes the library first, perhaps from a slow disk.
  CUBIND_RETURN_IF_ERROR(
      Call("AddToolkit", request, &toolkit, {.silence_limit = 6 * options_.silence_limit}));
  return toolkit;
}

}  // namespace cubind
