#include "server/toolkit/toolkit_probe.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/cuda/toolkit_digest.h"
#include "engines/nvrtc/prefix/prefix_probe.h"

namespace cubind {

absl::StatusOr<ProbedToolkit> ProbeToolkit(const WorkerOptions& options,
                                           const ToolkitFiles& files) {
  if (files.builtins.empty()) return Unavailable("there is no libnvrtc-builtins beside it");
  // The worker loads the library while this thread hashes it.
  WorkerOptions probing = options;
  probing.probe = true;
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<Worker> worker, Worker::Start(probing, files));
  CUBIND_ASSIGN_OR_RETURN(const Digest digest, ToolkitDigest(files));

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  const Tick tick = [&] {
    return std::chrono::steady_clock::now() < deadline ? absl::OkStatus()
                                                       : Timeout("it did not load in a minute");
  };
  CUBIND_ASSIGN_OR_RETURN(const v1::Hello hello, worker->AwaitHello(tick));
  Toolkit toolkit{.files = files,
                  .digest = digest,
                  .version = static_cast<int>(hello.version()),
                  .archs = {hello.archs().begin(), hello.archs().end()},
                  .knows_no_cache = hello.knows_no_cache(),
                  .knows_random_seed = hello.knows_random_seed()};
  if (options.share_layout) {
    const absl::Status resumes = ProbePrefixReuse(*worker, hello, tick);
    toolkit.resumes = resumes.ok();
    if (!resumes.ok()) {
      spdlog::warn("no prefix reuse with {}: {}", Quoted(files.nvrtc), Quoted(resumes.message()));
    }
  }
  return ProbedToolkit{std::make_shared<const Toolkit>(std::move(toolkit)), std::move(worker)};
}

}  // namespace cubind
