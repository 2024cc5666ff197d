// The client that `cubin` and libcubind are built on. It speaks the API's own messages.
#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "client/transport/canceller.h"
#include "client/transport/dialer.h"
#include "client/session/file_source.h"
#include "client/transport/rota.h"
#include "client/session/shared_look.h"
#include "common/base/net/address.h"
#include "common/plan/limits.h"
#include "common/base/status.h"
#include "cubind/v1/compiler.pb.h"

namespace cubind {

// For Session::Call. An empty message asks about the whole daemon.
inline constexpr char kHealthCheck[] = "/grpc.health.v1.Health/Check";

struct SessionOptions {
  // `unix:PATH` or `HOST:PORT`, or several with commas between. Empty means CUBIND_ADDRESS or, if
  // that is unset, the user's own daemon.
  std::string address;
  // Whether to start the user's own daemon when none answers. A named address is never started.
  bool autostart = true;
  // What a daemon of another user or machine may read, beside the source's folder and the include
  // folders. CUBIND_ALLOW_READ adds more.
  std::vector<std::string> allow_read;
  // A daemon that sends nothing for this long, not even a heartbeat, is unavailable.
  std::chrono::milliseconds silence_limit{10000};
  // A recording that gains each distinct request. Empty means CUBIND_RECORD, if that is set.
  std::string record;
  Credentials credentials;
  // The budget of replies that are kept, for a process that may repeat its requests.
  uint64_t cache_bytes = 0;
};

// What is pointed to must outlive the call.
struct CallOptions {
  const Canceller* canceller = nullptr;
  // Answers Lookups in place of the disk. The read policy does not apply to it.
  FileSource* files = nullptr;
  // Checks cached results against the disk. Not used under a read policy, which is per request.
  SharedLook* look = nullptr;
  // If longer than the session's, replaces it. A unary call has no heartbeats.
  std::chrono::milliseconds silence_limit{0};
};

// Thread-safe, and usable after fork(). It starts no thread, and opens no socket until it is used.
// It remembers connections, the digests of files, and Lookup sets, so keep one for many requests.
class Session {
 public:
  explicit Session(SessionOptions options = {});
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Every failure is in Reply.error. An empty Request.working_directory means the process's. With
  // Request.report_reads, each of Reply.reads has its `set`.
  v1::Reply Compile(v1::Request request, const CallOptions& options = {});

  // Any unary method of cubind.v1.Compiler, by its bare name, such as `Stats`, or another
  // service's by its path.
  absl::Status Call(absl::string_view method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite* reply, const CallOptions& options = {});

  // The daemon's own. Asking costs a round trip, so first see whether the defaults allow a thing.
  absl::StatusOr<Limits> FetchLimits(const CallOptions& options = {});

  // `path` may be relative.
  absl::StatusOr<v1::ToolkitInfo> AddToolkit(const std::string& path);

  // False only if nothing is there. It starts no daemon, and a frozen one counts as listening.
  bool DaemonListens() const { return dialer_.Listens(options_.silence_limit); }

  // Where the daemon is expected, and whether that is the user's own. Of several, the one that Call
  // would try first.
  absl::StatusOr<Address> address() const;
  bool is_per_user() const { return dialer_.is_per_user(); }

 private:
  struct State;

  State& CurrentState() const;
  absl::StatusOr<v1::Reply> CompileWithRetry(const v1::ClientMessage& opening,
                                             const CallOptions& options);
  absl::StatusOr<v1::Reply> CompileAt(Attempt& attempt, const v1::ClientMessage& opening,
                                      const CallOptions& options, Patience& patience);
  absl::StatusOr<v1::Reply> Converse(GrpcCall& call, const v1::ClientMessage& opening,
                                     const CallOptions& options, Patience& patience);

  const SessionOptions options_;
  const Dialer dialer_;
  mutable std::atomic<State*> state_{nullptr};
};

// `path` from the process's working directory, which is what an empty one gives. A working
// directory that has been removed counts as `/`.
std::string AbsolutePath(const std::string& path);

}  // namespace cubind
