#include "client/session/request_tally.h"

#include <algorithm>

#include "client/session/session.h"
#include "common/base/files.h"
#include "common/base/kernel_name.h"
#include "common/plan/limits.h"
#include "engines/list.h"

namespace cubind {

shim::TallyEvent EventOf(const v1::Request& request) {
  return {.engine = EngineOf(request),
          .name = request.name(),
          .kernel = request.name_expressions().empty() ? FirstKernelName(request.source())
                                                       : request.name_expressions(0)};
}

void NoteReply(shim::TallyEvent& event, const v1::Reply& reply) {
  using Kind = shim::TallyEvent::Kind;
  if (!reply.engine().empty()) event.engine = reply.engine();
  event.compile_micros = static_cast<int64_t>(reply.compile_micros());
  if (!reply.has_error()) {
    event.outcome = reply.cache() == v1::CACHE_TIER_MISS ? Kind::kCompiled : Kind::kHit;
  } else if (reply.error().kind() == v1::ERROR_KIND_COMPILE_ERROR) {
    event.outcome = Kind::kFailed;
  }
}

bool TallyFinished(shim::TallyEvent& event) {
  event.spent_micros +=
      (std::chrono::steady_clock::now() - event.started) / std::chrono::microseconds(1);
  return shim::Tally(event);
}

void CountUncached(const shim::TallyEvent& event, const std::string& engine,
                   v1::UncachedCalls::Reason reason) {
  if (Session(SessionOptionsForJob()).IsBackingOff()) return;
  v1::UncachedCalls call;
  call.set_engine(engine);
  call.set_reason(reason);
  call.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - event.started).count());
  v1::CountUncachedReply reply;
  Session({.autostart = false, .silence_limit = std::chrono::milliseconds(200)})
      .Call("CountUncached", call, &reply)
      .IgnoreError();
}

v1::UncachedCalls::Reason UncachedReasonFor(const v1::Error& error) {
  const bool refused = error.kind() == v1::ERROR_KIND_INVALID_REQUEST ||
                       error.kind() == v1::ERROR_KIND_LIMIT_EXCEEDED;
  return error.lacks_tool() ? v1::UncachedCalls::REASON_MISSING_COMPILER
         : refused          ? v1::UncachedCalls::REASON_REFUSED
                            : v1::UncachedCalls::REASON_FAILURE;
}

bool NotesUsedEntries() { return std::getenv(shim::kUsedEntriesVariable) != nullptr; }

void NoteUsedEntry(const std::string& entry_key) {
  const char* path = std::getenv(shim::kUsedEntriesVariable);
  if (path == nullptr) return;
  const WriteSignalGuard guard;
  const UniqueFd file(open(path, O_WRONLY | O_APPEND | O_CLOEXEC));
  if (file) WriteAll(file.get(), entry_key);
}

void TallyWorkers(const v1::Request& request, const v1::Reply& reply,
                  std::chrono::system_clock::time_point sent) {
  if (reply.worker_runs().empty() || !shim::IsTallied()) return;
  shim::TallyEvent event = EventOf(request);
  event.outcome = shim::TallyEvent::Kind::kWorker;
  event.reason = reply.prefix_reuse_lost();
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
