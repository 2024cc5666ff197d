#pragma once

#include <functional>
#include <map>
#include <string>
#include <thread>

#include "common/base/mutex.h"
#include "common/base/net/address.h"
#include "common/base/unique_fd.h"

namespace cubind {

// Sends what each counter has gained to a StatsD server, which adds up many daemons. That suits a
// pod's own daemon, which may have ended before the next scrape. Thread-safe.
class StatsdSender {
 public:
  // Each counter's total, by its name and its tags.
  using Totals = std::map<std::pair<std::string, std::string>, double>;

  // Sends every few seconds, and when it is destroyed.
  StatsdSender(Address server, std::function<Totals()> read);
  ~StatsdSender();

  // Sends now, unless the server's name has not been resolved yet. It never waits for the network.
  void Send();

 private:
  void Connect();

  const Address server_;
  const std::function<Totals()> read_;
  Mutex mutex_;
  CondVar stopped_;
  UniqueFd socket_ ABSL_GUARDED_BY(mutex_);
  Totals sent_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace cubind
