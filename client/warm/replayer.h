#pragma once

#include <mutex>
#include <string>

#include "client/session/session.h"
#include "client/warm/inputs.h"

namespace cubind {

// Sends tasks to the daemon as their programs would have: with the recorded toolkit and files.
// Thread-safe.
class Replayer {
 public:
  // `toolkit`, if not empty, is a version or digest that replaces the recorded ones.
  Replayer(Session& session, std::string toolkit, const Canceller* canceller)
      : session_(session), toolkit_(std::move(toolkit)), canceller_(canceller) {}

  // The task's request for one of its archs.
  absl::StatusOr<v1::Request> RequestFor(const WarmTask& task, size_t arch);

  // Waits and tries again while the daemon is overloaded.
  v1::Reply Send(const WarmTask& task, const v1::Request& request);

 private:
  // What the task's compile sees, or null if that is this machine's files.
  absl::StatusOr<std::unique_ptr<RecordedFiles>> FilesFor(const WarmTask& task);
  absl::StatusOr<std::string> ToolkitFor(const WarmLine& line);

  Session& session_;
  const std::string toolkit_;
  const Canceller* const canceller_;
  FileIndex disk_;
  // Shared by all tasks, because most of a framework's kernels read the same few hundred headers.
  BatchFileCache file_cache_;

  std::once_flag asked_;
  absl::Status capabilities_status_;
  v1::CapabilitiesReply capabilities_;
};

}  // namespace cubind
