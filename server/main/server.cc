#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <filesystem>

#include "absl/synchronization/mutex.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "engines/list.h"
#include "server/main/daemon.h"
#include "server/main/monitor/monitor.h"
#include "server/main/monitor/status_server.h"
#include "server/main/startup_warm.h"
#include "server/rpc/listeners.h"
#include "server/rpc/service.h"

namespace cubind {
namespace {

// A container's first process inherits a detached daemon. One that waits for all its children would
// hang until the daemon's idle exit.
bool InitWaitsOnlyForThisProcess() {
  if (getppid() != 1 || ReadFile("/proc/1/wchan").value_or("") != "do_wait") return false;
  std::string children;
  std::error_code error;
  for (std::filesystem::directory_iterator next("/proc/1/task", error), end; !error && next != end;
       next.increment(error)) {
    children += ReadFile(next->path() / "children").value_or("");
  }
  return children == absl::StrCat(getpid(), " ");
}

std::vector<ServedEngine> ServedEngines(const CompilerOptions& options) {
  std::vector<ServedEngine> all;
  for (const Engine* engine : AllEngines()) {
    ShortcutMaker* make = ShortcutMakerOf(engine->name());
    const bool on = make != nullptr && !options.no_prefix_reuse && options.prefix_memory != 0;
    all.push_back({engine, on ? make({options.prefix_memory}) : nullptr});
  }
  return all;
}

using std::chrono::milliseconds;

// Blocks SIGTERM and SIGINT, so that they reach the main thread alone, when it waits for them.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void SetHealth(grpc::Server& server, bool serving) {
  server.GetHealthCheckService()->SetServingStatus(serving);
  server.GetHealthCheckService()->SetServingStatus(kServiceName, serving);
}

// gRPC looks at a message's size only once it holds all of it, and then calls it overloaded. So
// Admission judges the size, and a quota ends calls whose unfinished messages would fill the
// memory.
void BoundReceiving(const Limits& limits, grpc::ServerBuilder& builder) {
  constexpr uint64_t kRoomForOthers = uint64_t{192} << 20;
  builder.SetMaxReceiveMessageSize(-1);
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(limits.MessageBytes() + kRoomForOthers));
  // What they inflate is outside the quota.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
}

absl::StatusOr<std::unique_ptr<grpc::Server>> StartServer(
    const DaemonOptions& options, Service& service, Listeners& listeners,
    const std::shared_ptr<grpc::ServerCredentials>& tcp) {
  // Debian builds Abseil with its deadlock detector on, which costs each call a third of its time.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.RegisterService(&service);
  BoundReceiving(options.limits, builder);
  // A second daemon on the same port is a mistake, not a way to share the load.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // The probe's pings would wake each client a second time for each request.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20);
  // By default, gRPC closes a connection on which a stub sends keepalive pings more often than
  // every five minutes, and a unary compile is silent for as long as it lasts. 0 allows any number.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  for (Address& address : listeners.addresses) {
    if (address.is_unix()) continue;
    builder.AddListeningPort(address.ToString(), tcp, &address.port);
  }
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    return Unavailable("cannot listen on a TCP address of --listen; is its port in use?");
  }
  SetHealth(*server, options.warm.empty());
  return server;
}

// Returns false if a signal comes before `done`, which is asked once in each `interval`. Meanwhile
// it cancels the calls of clients that have stalled.
using Await = std::function<bool(milliseconds interval, const std::function<bool()>& done)>;

// A second signal cuts each wait short.
void Drain(const DaemonOptions& options, const Await& await, Activity& activity) {
  using Clock = std::chrono::steady_clock;
  // Proxies send more until they have seen that the daemon is not ready.
  const auto noticed = Clock::now() + options.drain_delay;
  await(milliseconds(10), [&] { return Clock::now() >= noticed; });
  activity.StartDraining();
  const auto deadline = Clock::now() + options.drain_timeout;
  await(milliseconds(10), [&] { return !activity.busy() || Clock::now() >= deadline; });
}

}  // namespace

absl::Status Serve(const DaemonOptions& options, const std::function<void()>& ready) {
  const sigset_t signals = BlockStopSignals();
  CUBIND_ASSIGN_OR_RETURN(Listeners listeners, ClaimListeners(options));
  CUBIND_ASSIGN_OR_RETURN(const auto tcp, TcpCredentials(options));
  Services services(options, ServedEngines(options), JoinPath(InstallFolder(), "cubind-worker"));
  Compiler compiler(services);
  Metrics metrics;
  CUBIND_RETURN_IF_ERROR(compiler.Start());
  StatusServer status(
      [&](bool serving) { return metrics.Render(StatsOf(compiler, nullptr), serving); });
  CUBIND_RETURN_IF_ERROR(status.Listen(options.metrics));
  std::optional<StatsdSender> statsd;
  if (!options.statsd.empty()) {
    const absl::StatusOr<Address> collector = Address::Parse(options.statsd);
    if (!collector.ok() || collector->is_unix()) return InvalidRequest("--statsd: write HOST:PORT");
    statsd.emplace(*collector, [&] { return metrics.Counters(StatsOf(compiler, nullptr)); });
  }
  Activity activity;
  const auto observe = [&](const ServedRequest& served) {
    metrics.Observe(served.reply, served.time);
    LogRequest(served);
  };
  Service service(options, compiler, observe, activity);
  if (statsd) service.OnFlush([&] { statsd->Send(); });
  CUBIND_ASSIGN_OR_RETURN(const std::unique_ptr<grpc::Server> server,
                          StartServer(options, service, listeners, tcp));
  // Declared after the server, so that they stop handing it connections before it goes.
  std::vector<std::unique_ptr<UnixListener>> sockets = std::move(listeners.sockets);
  const auto take = [&](UniqueFd connection) {
    service.admission().NoteConnection(connection.get());
    grpc::AddInsecureChannelFromFd(server.get(), connection.Release());
  };
  for (const std::unique_ptr<UnixListener>& socket : sockets) {
    CUBIND_RETURN_IF_ERROR(socket->Listen(listeners.socket_mode, take));
  }
  for (const Address& address : listeners.addresses) {
    spdlog::info("listening on {}", address.ToString());
  }
  const Await await = [&](milliseconds interval, const std::function<bool()>& done) {
    const timespec timeout{0, std::chrono::nanoseconds(interval).count()};
    for (; !done(); activity.CancelStalled(options.client_timeout)) {
      if (sigtimedwait(&signals, nullptr, &timeout) > 0) return false;
    }
    return true;
  };
  std::optional<StartupWarm> warm(std::in_place);
  CUBIND_RETURN_IF_ERROR(warm->Start(options, take));
  const bool warmed = await(milliseconds(20), [&] { return warm->Done(); });
  warm.reset();
  if (warmed) {
    status.SetReady(true);
    SetHealth(*server, true);
    spdlog::info("ready, with the cache in {}", Quoted(options.cache_dir));
    ready();
    await(milliseconds(250), [&, round = 0]() mutable {
      if (++round % 4 == 0) compiler.Tidy();
      return round > 1 && options.idle_exit.count() > 0 &&
             (activity.IdleTime() > options.idle_exit ||
              (activity.IdleTime() > milliseconds(500) && InitWaitsOnlyForThisProcess()));
    });
  }
  spdlog::info("stopping");
  status.SetReady(false);
  server->GetHealthCheckService()->Shutdown();
  Drain(options, await, activity);
  sockets.clear();
  // gRPC would wait for idle clients to hang up. Only a reply that has just been made needs time.
  const milliseconds grace(activity.IdleTime() < milliseconds(200) ? 200 : 0);
  server->Shutdown(std::chrono::system_clock::now() + grace);
  service.ShareSequences();
  if (const v1::FlushReply left = services.shared.Flush(); left.pending() > 0) {
    spdlog::warn("{}", left.problem());
  }
  return absl::OkStatus();
}

}  // namespace cubind
