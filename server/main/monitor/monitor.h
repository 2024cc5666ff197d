// What an operator sees of the daemon: its metrics and its log.
#pragma once

#include <prometheus/metric_family.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "common/plan/error_kind.h"
#include "cubind/v1/compiler.pb.h"
#include "server/compile/call.h"
#include "server/main/monitor/statsd.h"

namespace cubind {

// How a reply is named, alike in the metrics and the JSON log.

inline std::string TierLabel(int tier) {
  return tier == v1::CACHE_TIER_UNSPECIFIED ? "none" : NameOf(static_cast<v1::CacheTier>(tier));
}

inline std::string OutcomeLabel(int error_kind) {
  return error_kind == 0 ? "ok" : NameOf(static_cast<v1::ErrorKind>(error_kind));
}

// What /metrics shows. No label holds anything that a client chose. Thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void Observe(const v1::Reply& reply, std::chrono::duration<double> time);

  // In Prometheus's text format, together with the figures of `stats`.
  std::string Render(const v1::StatsReply& stats, bool ready) const;
  StatsdSender::Totals Counters(const v1::StatsReply& stats) const;

 private:
  std::vector<prometheus::MetricFamily> Collect(const v1::StatsReply& stats, bool ready) const;

  struct Requests;
  const std::unique_ptr<Requests> requests_;
};

// Makes the default logger write one JSON object on each line.
void LogAsJson();

// One line: at info level for a compile or a failure, and at debug level for a hit.
void LogRequest(const ServedRequest& served);

}  // namespace cubind
