#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/transport/demotions.h"
#include "client/transport/grpc_call.h"
#include "common/base/mutex.h"

namespace cubind {

// One RPC, and the daemons that may serve it.
struct Rpc {
  // At least one.
  std::vector<Address> addresses;
  // Ranks the addresses, and goes into the call's metadata. May be empty.
  std::string route;
  // Whether the RPC may use an idle CompileStream call, and leave its own for the next RPC.
  bool keep_alive = false;
  // Whether opening a call starts the daemon if none is running.
  bool starts_daemon = false;
  // Whether the RPC takes part in the back-off of back_off.h, and so may fail at once.
  bool backs_off = false;
};

// The client's one retry loop, and what it remembers between RPCs: idle calls, and which daemons
// failed recently. Thread-safe.
class Channel {
 public:
  using Open = absl::FunctionRef<absl::StatusOr<std::unique_ptr<GrpcCall>>(
      const Address& where, absl::string_view route, CallDeadline& deadline)>;
  // Sends the request and reads the reply. It may be called several times.
  using Exchange = absl::FunctionRef<absl::Status(GrpcCall&)>;

  // Repeats `exchange` until it gives something other than unavailable or overloaded, or there is
  // nothing left to try.
  absl::Status Run(Rpc rpc, Open open, Exchange exchange, CallDeadline& deadline);

  // Unix sockets come first, as listed. The others are ranked by `route`, alike in every client, or
  // else are as listed. Those that failed recently come last.
  std::vector<Address> Order(std::vector<Address> addresses, absl::string_view route);

  // The address of the call that became idle last.
  std::optional<Address> LastIdleAddress() const;

 private:
  struct Attempt;
  struct IdleCall {
    std::unique_ptr<GrpcCall> call;
    Deadline::Clock::time_point since;
  };

  // A `probe` tries each address once, and briefly. Sets `waited_in_vain` if a failure took time.
  absl::Status TryAll(Rpc& rpc, bool probe, Open open, Exchange exchange, CallDeadline& deadline,
                      bool& waited_in_vain);
  // Tries one address, on a new connection if the first one was lost. A new connection has
  // `first_answer_limit` to show a sign of life.
  Attempt TryAddress(const Rpc& rpc, const Address& where,
                     std::chrono::milliseconds first_answer_limit, Open open, Exchange exchange,
                     CallDeadline& deadline);
  // Whether one of these addresses has just completed a call, and so is not frozen.
  bool JustAnswered(const std::vector<Address>& addresses) const;
  // Null if there is no idle call to `where`.
  std::unique_ptr<GrpcCall> TakeIdle(const Address& where, absl::string_view route);
  void KeepIdle(std::unique_ptr<GrpcCall> call, CallDeadline& deadline);
  void CloseIdle(const Address& where);

  mutable Mutex mutex_;
  // Oldest first. Using one again saves connecting and, on a Unix socket, starting a call.
  std::vector<IdleCall> idle_ ABSL_GUARDED_BY(mutex_);
  Demotions demotions_;
};

}  // namespace cubind
