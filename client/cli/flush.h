#pragma once

#include "client/cli/daemon_sessions.h"
#include "client/cli/report.h"

namespace cubind {

// Waits until the daemon has written its results to its shared caches, since a batch job's daemon
// may be killed as soon as this process exits. It never starts a daemon, and ignores errors.
inline void FlushSharedCaches(SessionOptions options) {
  // A health check with a short timeout comes first, so that a frozen daemon delays us little.
  options.silence_limit = std::chrono::seconds(3);
  options.backs_off = true;
  for (Session& session : SessionsForEachDaemon(std::move(options))) {
    v1::HealthReply health;
    if (!session.Call(kHealthCheck, v1::StatsRequest(), &health).ok()) continue;
    v1::FlushReply reply;
    const absl::Status status = session.Call("Flush", v1::FlushRequest(), &reply,
                                             {.silence_limit = std::chrono::minutes(5)});
    if (status.ok() && !reply.problem().empty()) PrintNote(Printable(reply.problem()));
  }
}

}  // namespace cubind
