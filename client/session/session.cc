// A call runs on its caller's thread, and has a connection to itself for as long as it lasts. The
// threads share only State, whose parts have their own locks.
#include "client/session/session.h"

#include <algorithm>
#include <array>
#include <climits>
#include <functional>
#include <limits>
#include <memory>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/session/answerer.h"
#include "client/session/disk_files.h"
#include "client/session/hit_cache.h"
#include "client/session/job_info.h"
#include "client/session/recorder.h"
#include "client/session/route.h"
#include "client/session/worker_tally.h"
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

bool BacksOff(const SessionOptions& options) {
  return options.backs_off && !shim::IsSwitchedOn("CUBIND_REQUIRED");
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
  explicit State(const SessionOptions& options)
      : recorder(options.record), hits(options.cache_bytes) {}

  const pid_t pid = getpid();
  // The parent's State, kept only so that leak checkers can still reach it.
  const State* inherited = nullptr;
  Channel channel;
  FileIndex files;
  LookupSetCache sets{kLookupSetBudget};
  Recorder recorder;
  HitCache hits;
  JobMembership job;
};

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
      state_(new State(options_)) {}

Session::~Session() {
  if (const State* state = state_; state->pid == getpid()) delete state;
}

Session::State& Session::CurrentState() const {
  State* state = state_;
  if (state->pid == getpid()) return *state;
  auto fresh = std::make_unique<State>(options_);
  fresh->inherited = state;
  return state_.compare_exchange_strong(state, fresh.get()) ? *fresh.release() : *state;
}

v1::Reply Session::Compile(v1::Request request, const CallOptions& options) {
  request.set_working_directory(AbsolutePath(request.working_directory()));
  // A replay is not recorded: its files are not on this disk.
  const bool records = !options_.record.empty() && options.files == nullptr;
  if (records) request.set_report_reads(true);
  State& state = CurrentState();
  if (options_.names_job && request.verbatim()) {
    if (std::optional<v1::JobInfo> job = state.job.Describe())
      *request.mutable_job() = *std::move(job);
  }
  request.set_client_caches(options.files == nullptr && state.hits.Covers(request));
  if (request.client_caches()) {
    if (std::optional<v1::Reply> kept = state.hits.Find(request, state.files))
      return *std::move(kept);
  }
  v1::ClientMessage opening;
  *opening.mutable_request() = std::move(request);
  const auto sent = std::chrono::system_clock::now();
  absl::StatusOr<v1::Reply> reply = AskDaemon(opening, options);
  if (reply.ok()) TallyWorkers(opening.request(), *reply, sent);
  if (reply.ok() && reply->error().lacks_tool()) {
    // Only the user's own daemon takes this.
    const v1::Request& sent = opening.request();
    const absl::Status added =
        AddToolkit(JoinPath(sent.working_directory(), sent.command().program()), sent.engine(),
                   sent.command().host_compiler())
            .status();
    if (added.ok()) reply = AskDaemon(opening, options);
    if (absl::IsInvalidArgument(added))
      reply->mutable_error()->set_message(std::string(added.message()));
  }
  if (reply.ok() && records) state.recorder.Add(opening.request(), *reply);
  return reply.ok() ? *std::move(reply) : FailedReply(reply.status());
}

absl::StatusOr<v1::Reply> Session::AskDaemon(const v1::ClientMessage& opening,
                                             const CallOptions& options) {
  CUBIND_RETURN_IF_ERROR(CheckTextFields(opening.request()));
  // A large request is checked against the daemon's limits before it is uploaded.
  if (const size_t bytes = opening.ByteSizeLong(); bytes > Limits().file_bytes) {
    CUBIND_ASSIGN_OR_RETURN(const Limits limits, FetchLimits(options));
    CUBIND_RETURN_IF_ERROR(limits.Check(opening.request()));
    CUBIND_RETURN_IF_ERROR(limits.CheckMessage(bytes));
  }
  CallDeadline deadline(std::max(options_.silence_limit, options.silence_limit),
                        std::chrono::milliseconds(opening.request().timeout_ms()),
                        options.canceller);
  CUBIND_RETURN_IF_ERROR(deadline.Check());
  Channel& channel = CurrentState().channel;
  Rpc rpc{.keep_alive = true,
          .starts_daemon = dialer_.may_start_daemon(),
          .backs_off = BacksOff(options_)};
  // Working out the user's own address takes several system calls, and an idle call has it already.
  const std::optional<Address> idle = is_per_user() ? channel.LastIdleAddress() : std::nullopt;
  CUBIND_ASSIGN_OR_RETURN(rpc.addresses, idle ? std::vector{*idle} : dialer_.addresses());
  if (!std::ranges::all_of(rpc.addresses, &Address::is_unix))
    rpc.route = RouteOf(opening.request());
  v1::Reply reply;
  const absl::Status status = channel.Run(
      std::move(rpc), std::bind_front(&Dialer::Open, &dialer_, "CompileStream"),
      [&](GrpcCall& call) {
        CUBIND_ASSIGN_OR_RETURN(reply, Converse(call, opening, options, deadline));
        const v1::ErrorKind kind = reply.error().kind();
        const bool refused =
            kind == v1::ERROR_KIND_UNAVAILABLE || kind == v1::ERROR_KIND_OVERLOADED;
        return refused ? ToStatus(reply.error()) : absl::OkStatus();
      },
      deadline);
  // An overloaded daemon's Reply says how long to wait, which a status cannot.
  if (status.ok() ||
      (absl::IsResourceExhausted(status) && reply.error().kind() == v1::ERROR_KIND_OVERLOADED)) {
    return reply;
  }
  return status;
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
  const auto converse = [&](GrpcCall& call, CallDeadline& deadline) {
    CUBIND_RETURN_IF_ERROR(call.Write(request, /*last=*/true));
    return call.Read(*reply, deadline);
  };
  return Stream(method, "", converse, options);
}

absl::Status Session::Stream(absl::string_view method, std::string route,
                             absl::FunctionRef<absl::Status(GrpcCall&, CallDeadline&)> converse,
                             const CallOptions& options) {
  CallDeadline deadline(std::max(options_.silence_limit, options.silence_limit), {},
                        options.canceller);
  Rpc rpc{.route = std::move(route),
          .starts_daemon = dialer_.may_start_daemon(),
          .backs_off = BacksOff(options_)};
  CUBIND_ASSIGN_OR_RETURN(rpc.addresses, dialer_.addresses());
  return CurrentState().channel.Run(
      std::move(rpc), std::bind_front(&Dialer::Open, &dialer_, method),
      [&](GrpcCall& call) { return converse(call, deadline); }, deadline);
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
