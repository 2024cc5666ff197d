// How the processes under `cubin run` tell it what they did. It names a file in CUBIND_TALLY, and
// each process appends one JSON object on one line, in one write. The file lasts for that run only.
#pragma once

#include <fcntl.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

#include "client/host_guards.h"
#include "client/shim/variables.h"
#include "common/base/unique_fd.h"

namespace cubind::shim {

struct TallyEvent {
  enum class Kind {
    kUnserved,  // Cancelled, or failed under CUBIND_REQUIRED.
    kHit,       // From the cache, or from another request's compile.
    kCompiled,  // By the daemon.
    kFailed,    // By the daemon, and the source has an error.
    kLocal,     // By the program's own compiler.
    kSkipped,   // Not a request: a call such as `nvcc --version`.
    kRescued,   // Not a request: PTX was replaced as it was loaded.
    kWorker,    // Not a request: one of the daemon's workers, `pid`, was busy with one.
  };

  Kind outcome = Kind::kUnserved;
  std::string engine = "nvrtc";
  // The source's name.
  std::string name;
  // The first name expression, or the first kernel in the source, if either is known.
  std::string kernel;
  // Why the program's own compiler ran. For kWorker: why prefix reuse was lost.
  std::string reason;
  // A sentence that `cubin run` prints once.
  std::string note;
  int64_t pid = getpid();
  // The process that asked. It differs from `pid` for a compiler that is an executable.
  int64_t caller_pid = pid;
  std::string program = program_invocation_short_name;
  // Since 1970.
  int64_t start_micros =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  // How long the program waited.
  int64_t spent_micros = 0;
  // How long the compiler took, now or when it made the cached result.
  int64_t compile_micros = 0;
  // Whether an adapter asked. Making an Artifact may take other requests of the same process.
  bool is_artifact = false;
  // Not written. `spent_micros` is measured from here, since the time of day may jump.
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
};

NLOHMANN_JSON_SERIALIZE_ENUM(TallyEvent::Kind, {{TallyEvent::Kind::kUnserved, "unserved"},
                                                {TallyEvent::Kind::kHit, "hit"},
                                                {TallyEvent::Kind::kCompiled, "compiled"},
                                                {TallyEvent::Kind::kFailed, "failed"},
                                                {TallyEvent::Kind::kLocal, "local"},
                                                {TallyEvent::Kind::kSkipped, "skipped"},
                                                {TallyEvent::Kind::kRescued, "rescued"},
                                                {TallyEvent::Kind::kWorker, "worker"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TallyEvent, outcome, engine, name, kernel, reason,
                                                note, program, pid, start_micros, spent_micros,
                                                compile_micros, caller_pid, is_artifact)

inline bool IsTallied() { return std::getenv(kTallyVariable) != nullptr; }

// Returns false outside `cubin run`, or after it has ended.
inline bool Tally(const TallyEvent& event) {
  const char* path = std::getenv(kTallyVariable);
  if (path == nullptr) return false;
  const WriteSignalGuard guard;
  // Opened each time, because programs close descriptors that they do not know.
  const UniqueFd file(open(path, O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file) return false;
  const std::string line =
      nlohmann::json(event).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  return write(file.get(), line.data(), line.size()) > 0;
}

}  // namespace cubind::shim
