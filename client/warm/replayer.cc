#include "client/warm/replayer.h"

#include <poll.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/warm/retarget.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"

namespace cubind {
namespace {

absl::Status MissingToolkit(const WarmLine& line, const v1::CapabilitiesReply& capabilities) {
  const absl::StatusOr<int> version = ParseCudaVersion(line.toolkit_version);
  if (!version.ok()) {
    return InvalidRequest("the daemon lacks the toolkit that recorded it, ",
                          Quoted(line.toolkit_digest), "; install that, and give --toolkit DIR");
  }
  const std::string wanted = CudaVersionName(*version);
  std::vector<std::string> present;
  for (const v1::ToolkitInfo& toolkit : capabilities.toolkits()) {
    present.push_back(toolkit.version() == wanted ? "another build of " + wanted
                                                  : toolkit.version());
  }
  constexpr int kFirstUnsuffixedWheel = 13000;
  const std::string wheel = *version >= kFirstUnsuffixedWheel
                                ? "nvidia-cuda-nvrtc"
                                : absl::StrCat("nvidia-cuda-nvrtc-cu", *version / 1000);
  return InvalidRequest(
      "it was recorded with NVRTC ", wanted, ", and the daemon has ", absl::StrJoin(present, ", "),
      ", whose results the program would not use. Install the program's own release with `pip "
      "install --target DIR '",
      wheel, "==", wanted,
      ".*'` (`pip list` in its environment shows the "
      "last number) and give --toolkit DIR, or give --toolkit VERSION to warm for another");
}

}  // namespace

absl::StatusOr<std::string> Replayer::ToolkitFor(const WarmLine& line) {
  // The daemon itself says if it lacks a compiler that is a program. --toolkit names an NVRTC.
  if (EngineOf(line.request) != "nvrtc") return line.toolkit_digest;
  if (!toolkit_.empty()) return toolkit_;
  if (line.toolkit_digest.empty() && line.toolkit_version.empty()) return line.request.toolkit();
  std::call_once(asked_, [&] {
    capabilities_status_ = session_.Call("Capabilities", v1::CapabilitiesRequest(), &capabilities_,
                                         {.canceller = canceller_});
  });
  CUBIND_RETURN_IF_ERROR(capabilities_status_);
  for (const v1::ToolkitInfo& toolkit : capabilities_.toolkits()) {
    if (line.toolkit_digest.empty() ? toolkit.version() == line.toolkit_version
                                    : toolkit.digest() == line.toolkit_digest) {
      return toolkit.digest();
    }
  }
  return MissingToolkit(line, capabilities_);
}

absl::StatusOr<v1::Request> Replayer::RequestFor(const WarmTask& task, size_t arch) {
  CUBIND_RETURN_IF_ERROR(task.broken);
  v1::Request request = task.line.request;
  CUBIND_ASSIGN_OR_RETURN(*request.mutable_toolkit(), ToolkitFor(task.line));
  // A call of nvcc or ptxas hits only with the very arguments that the program will give.
  if (!task.archs.empty() && !request.has_command()) Retarget(request, task.archs[arch]);
  return request;
}

absl::StatusOr<std::unique_ptr<RecordedFiles>> Replayer::FilesFor(const WarmTask& task) {
  if (task.line.reads.empty()) return nullptr;
  auto files = std::make_unique<RecordedFiles>(task.line.request, *task.folder, disk_);
  for (const RecordedReads& reads : task.line.reads) {
    CUBIND_RETURN_IF_ERROR(files->Add(reads));
  }
  return files;
}

v1::Reply Replayer::Send(const WarmTask& task, const v1::Request& request) {
  const absl::StatusOr<std::unique_ptr<RecordedFiles>> files = FilesFor(task);
  if (!files.ok()) return FailedReply(files.status());
  while (true) {
    v1::Reply reply =
        session_.Compile(request, {.canceller = canceller_,
                                   .files = files->get(),
                                   .file_cache = task.piped ? nullptr : &file_cache_});
    if (reply.has_error() && *files != nullptr && !(*files)->damage().ok()) {
      return FailedReply((*files)->damage());
    }
    if (reply.error().kind() != v1::ERROR_KIND_OVERLOADED) return reply;
    pollfd cancelled{.fd = canceller_ == nullptr ? -1 : canceller_->fd(), .events = POLLIN};
    poll(&cancelled, 1, static_cast<int>(std::clamp(reply.error().retry_after_ms(), 50U, 5000U)));
  }
}

}  // namespace cubind
