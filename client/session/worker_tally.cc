#include "client/session/worker_tally.h"

#include <algorithm>

#include "client/shim/tally.h"
#include "common/base/kernel_name.h"

namespace cubind {

void TallyWorkers(const v1::Request& request, const v1::Reply& reply,
                  std::chrono::system_clock::time_point sent) {
  if (reply.worker_runs().empty() || !shim::IsTallied()) return;
  shim::TallyEvent event{.outcome = shim::TallyEvent::Kind::kWorker,
                         .name = request.name(),
                         .kernel = request.name_expressions().empty()
                                       ? FirstKernelName(request.source())
                                       : request.name_expressions(0),
                         .reason = reply.prefix_reuse_lost()};
  const int64_t earliest = sent.time_since_epoch() / std::chrono::microseconds(1);
  const int64_t now = event.start_micros;
  for (const v1::WorkerRun& run : reply.worker_runs()) {
    event.pid = run.worker();
    event.spent_micros = static_cast<int64_t>(run.micros());
    // The clock of a daemon on another machine may be off.
    event.start_micros = std::max(earliest, std::min(run.start_micros(), now - event.spent_micros));
    shim::Tally(event);
    event.reason.clear();
  }
}

}  // namespace cubind
