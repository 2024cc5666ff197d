// A call runs on its caller's thread, and has a connection to itself for as long as it lasts. The
// threads share only State, whose parts have their own locks.
#include "client/session/session.h"

#include <algorithm>
#include <array>
#include <climits>
#include <limits>
#include <memory>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/session/answerer.h"
#include "client/transport/call_pool.h"
#include "client/session/disk_files.h"
#include "client/session/hit_cache.h"
#include "client/session/recorder.h"
#include "client/session/route.h"
#include "common/plan/error_kind.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/text.h"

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

// Protobuf would send these, and the daemon could then not read the request at all.
absl::Status CheckTextFields(const v1::Request& request) {
  absl::Status status;
  const auto check = [&](const std::string& text) {
    if (!IsUtf8(text)) status = NotUtf8(text);
  };
  check(request.name());
  check(request.toolkit());
  for (const std::string& option : request.options()) check(option);
  for (const std::string& expression : request.name_expressions()) check(expression);
  for (const v1::Header& header : request.headers()) check(header.name());
  for (const v1::LinkInput& input : request.link()) check(input.name());
  for (const v1::Target& target : request.targets()) check(target.arch());
  return status;
}

}  // namespace

// What belongs to one process. A forked child makes its own and never touches its parent's: another
// thread may have held a lock at the fork, and the child may have reused the descriptors.
struct Session::State {
  explicit State(const SessionOptions& options)
      : recorder(options.record), hits(options.cache_bytes) {}

  const pid_t pid = getpid();
  // Only so that leak checkers can still reach it.
  const State* inherited = nullptr;
  CallPool idle_calls;
  Rota rota;
  FileIndex files;
  LookupSetCache sets{kLookupSetBudget};
  Recorder recorder;
  HitCache hits;
};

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
  request.set_client_caches(options.files == nullptr && state.hits.Covers(request));
  if (request.client_caches()) {
    if (std::optional<v1::Reply> kept = state.hits.Find(request, state.files))
      return *std::move(kept);
  }
  v1::ClientMessage opening;
  *opening.mutable_request() = std::move(request);
  absl::StatusOr<v1::Reply> reply = CompileWithRetry(opening, options);
  if (reply.ok() && records) state.recorder.Add(opening.request(), *reply);
  if (reply.ok()) return *std::move(reply);
  v1::Reply failure;
  *failure.mutable_error() = ToError(reply.status());
  return failure;
}

absl::StatusOr<v1::Reply> Session::CompileWithRetry(const v1::ClientMessage& opening,
                                                    const CallOptions& options) {
  CUBIND_RETURN_IF_ERROR(CheckTextFields(opening.request()));
  // A small request is refused as quickly by the daemon itself.
  if (const size_t bytes = opening.ByteSizeLong(); bytes > Limits().file_bytes) {
    CUBIND_ASSIGN_OR_RETURN(const Limits limits, FetchLimits(options));
    CUBIND_RETURN_IF_ERROR(limits.Check(opening.request()));
    CUBIND_RETURN_IF_ERROR(limits.CheckMessage(bytes));
  }
  Patience patience(std::max(options_.silence_limit, options.silence_limit),
                    std::chrono::milliseconds(opening.request().timeout_ms()), options.canceller);
  CUBIND_RETURN_IF_ERROR(patience.Check());
  State& state = CurrentState();
  // Working out the user's own address takes several system calls, and a kept call has it already.
  const std::optional<Address> kept = is_per_user() ? state.idle_calls.LastAddress() : std::nullopt;
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Address> addresses,
                          kept ? std::vector{*kept} : dialer_.addresses());
  const bool routed = !std::ranges::all_of(addresses, &Address::is_unix);
  std::optional<v1::Reply> reply;
  const absl::Status status = state.rota.TryEach(
      addresses, routed ? RouteOf(opening.request()) : "", patience, [&](Attempt& attempt) {
        CUBIND_ASSIGN_OR_RETURN(reply, CompileAt(attempt, opening, options, patience));
        const v1::ErrorKind kind = reply->error().kind();
        const bool refused =
            kind == v1::ERROR_KIND_UNAVAILABLE || kind == v1::ERROR_KIND_OVERLOADED;
        return refused ? ToStatus(reply->error()) : absl::OkStatus();
      });
  // A reply says how long to wait, which a status cannot.
  if (status.ok() || (absl::IsResourceExhausted(status) && reply &&
                      reply->error().kind() == v1::ERROR_KIND_OVERLOADED)) {
    return *std::move(reply);
  }
  return status;
}

absl::StatusOr<v1::Reply> Session::CompileAt(Attempt& attempt, const v1::ClientMessage& opening,
                                             const CallOptions& options, Patience& patience) {
  CallPool& pool = CurrentState().idle_calls;
  std::unique_ptr<GrpcCall> call = pool.Take(attempt.where);
  // A proxy routes calls, not messages, so over TCP each request has a call of its own.
  const bool own_call = !attempt.where.is_unix();
  if (call != nullptr && own_call && !call->Restart(attempt.route).ok()) call = nullptr;
  // A kept connection may have outlived its daemon or its token, and the user's own daemon may exit
  // at any moment.
  for (int retries = dialer_.may_start_daemon() ? 2 : static_cast<int>(call != nullptr);;
       --retries) {
    if (call == nullptr) {
      CUBIND_ASSIGN_OR_RETURN(
          call, dialer_.Open(attempt.where, "CompileStream", attempt.route, patience));
    }
    absl::StatusOr<v1::Reply> reply = Converse(*call, opening, options, patience);
    const bool gone =
        reply.ok() ? reply->error().kind() == v1::ERROR_KIND_UNAVAILABLE
                   : absl::IsUnavailable(reply.status()) || absl::IsUnauthenticated(reply.status());
    attempt.heard = call->heard();
    if (reply.ok() && !gone && (!own_call || call->End(patience).ok())) pool.Give(std::move(call));
    if (!gone || retries == 0 || patience.met_silence()) return reply;
    call = nullptr;
    pool.Clear(attempt.where);
    // A daemon that is dying can still take a connection, and drop that one too.
    if (dialer_.may_start_daemon() && retries == 1) {
      CUBIND_RETURN_IF_ERROR(patience.Pause(std::chrono::milliseconds(200)));
    }
  }
}

absl::StatusOr<v1::Reply> Session::Converse(GrpcCall& call, const v1::ClientMessage& opening,
                                            const CallOptions& options, Patience& patience) {
  State& state = CurrentState();
  Answerer answerer(state.sets, opening.request().working_directory());
  std::optional<ReadPolicy> policy;
  const auto look_at_disk = [&](uint64_t size_limit) {
    if (!call.peer_is_own_user() && !policy) policy.emplace(opening.request(), options_.allow_read);
    return DiskFiles(state.files, size_limit > 0 ? size_limit : std::numeric_limits<int>::max(),
                     policy ? &*policy : nullptr);
  };
  CUBIND_RETURN_IF_ERROR(call.Write(opening));
  v1::DaemonMessage incoming;
  while (true) {
    CUBIND_RETURN_IF_ERROR(call.Read(incoming, patience));
    if (incoming.has_reply()) break;
    if (!incoming.has_question()) continue;

    DiskFiles disk = look_at_disk(incoming.question().size_limit());
    v1::ClientMessage outgoing;
    *outgoing.mutable_answer() = answerer.Answer(
        *incoming.mutable_question(), options.files != nullptr ? *options.files : disk,
        options.files != nullptr || policy ? nullptr : options.look);
    CUBIND_RETURN_IF_ERROR(call.Write(outgoing));
  }
  if (opening.request().client_caches()) {
    DiskFiles disk = look_at_disk(0);
    state.hits.Keep(opening.request(), *incoming.mutable_reply(), answerer,
                    call.peer_is_own_user() ? nullptr : &disk);
  }
  answerer.CompleteReads(*incoming.mutable_reply());
  return std::move(*incoming.mutable_reply());
}

absl::Status Session::Call(absl::string_view method, const google::protobuf::MessageLite& request,
                           google::protobuf::MessageLite* reply, const CallOptions& options) {
  Patience patience(std::max(options_.silence_limit, options.silence_limit), {}, options.canceller);
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Address> addresses, dialer_.addresses());
  return CurrentState().rota.TryEach(addresses, "", patience, [&](Attempt& attempt) {
    for (bool may_retry = dialer_.may_start_daemon();; may_retry = false) {
      CUBIND_ASSIGN_OR_RETURN(const std::unique_ptr<GrpcCall> call,
                              dialer_.Open(attempt.where, method, "", patience));
      CUBIND_RETURN_IF_ERROR(call->Write(request, /*last=*/true));
      absl::Status status = call->Read(*reply, patience);
      attempt.heard = call->heard();
      if (!absl::IsUnavailable(status) || !may_retry || patience.met_silence()) return status;
    }
  });
}

absl::StatusOr<Address> Session::address() const {
  CUBIND_ASSIGN_OR_RETURN(std::vector<Address> addresses, dialer_.addresses());
  return CurrentState().rota.Order(std::move(addresses), "").front();
}

absl::StatusOr<Limits> Session::FetchLimits(const CallOptions& options) {
  v1::CapabilitiesReply reply;
  CUBIND_RETURN_IF_ERROR(Call("Capabilities", v1::CapabilitiesRequest(), &reply, options));
  return Limits::FromMessage(reply.limits());
}

absl::StatusOr<v1::ToolkitInfo> Session::AddToolkit(const std::string& path) {
  v1::AddToolkitRequest request;
  request.set_path(AbsolutePath(path));
  if (!IsUtf8(request.path())) return NotUtf8(request.path());
  v1::ToolkitInfo toolkit;
  // The daemon reads and probes the library first, perhaps from a slow disk.
  CUBIND_RETURN_IF_ERROR(
      Call("AddToolkit", request, &toolkit, {.silence_limit = 6 * options_.silence_limit}));
  return toolkit;
}

}  // namespace cubind
