#pragma once

#include <deque>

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

}  // namespace cubind
