#pragma once

#include <deque>

#include "client/cli/report.h"
#include "client/session/autostart.h"
#include "client/session/session.h"

namespace cubind {

// A Session for the daemon that `options` name, which comes first. The user's own daemon may run
// several times over, as after a job under `nice`, so each of those gets one too. None of them
// starts a daemon.
inline std::deque<Session> SessionsForEachDaemon(SessionOptions options) {
  options.autostart = false;
  std::deque<Session> sessions;
  const Session& first = sessions.emplace_back(options);
  if (!first.is_per_user()) return sessions;
  for (const Address& other : HandicappedDaemonAddresses()) {
    options.address = other.ToString();
    if (other != first.address().value_or(Address())) sessions.emplace_back(options);
  }
  return sessions;
}

// Waits until the daemon has written its results to its shared caches, since a batch job's daemon
// may be killed as soon as this process exits. It never starts a daemon. It returns why results are
// still unwritten, which may be nothing, or else the error of a daemon that runs but has failed.
inline absl::StatusOr<std::string> TryToFlush(SessionOptions options) {
  // A health check with a short timeout comes first, so that a frozen daemon delays us little.
  options.silence_limit = std::chrono::seconds(3);
  options.backs_off = true;
  absl::StatusOr<std::string> problem = "";
  for (Session& session : SessionsForEachDaemon(std::move(options))) {
    v1::HealthReply health;
    v1::FlushReply reply;
    absl::Status status = session.Call(kHealthCheck, v1::StatsRequest(), &health);
    if (status.ok()) {
      status = session.Call("Flush", v1::FlushRequest(), &reply,
                            {.silence_limit = std::chrono::minutes(5)});
    }
    if (!status.ok() && (!session.is_per_user() || session.DaemonListens())) problem = status;
    if (!reply.problem().empty()) problem = Printable(reply.problem());
  }
  return problem;
}

// The same, for a command that has another purpose.
inline void FlushSharedCaches(SessionOptions options) {
  const std::string problem = TryToFlush(std::move(options)).value_or("");
  if (!problem.empty()) PrintNote(problem);
}

}  // namespace cubind
