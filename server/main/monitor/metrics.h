#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "cubind/v1/compiler.pb.h"

namespace cubind {

// What /metrics shows. No label holds anything that a client chose. Thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void Observe(const v1::Reply& reply, std::chrono::duration<double> time);

  // In Prometheus's text format, together with the figures of `stats`.
  std::string Render(const v1::StatsReply& stats, bool ready) const;

 private:
  struct Requests;
  const std::unique_ptr<Requests> requests_;
};

}  // namespace cubind
