#include "server/toolkit/toolkit_probe.h"

#include <fcntl.h>

#include <cerrno>

#include "common/text.h"

namespace cubind {

absl::StatusOr<Digest> DigestOfFile(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  Hasher hasher;
  std::string buffer(size_t{256} << 10, '\0');
  while (fd) {
    const ssize_t count = read(fd.get(), buffer.data(), buffer.size());
    if (count == 0) return hasher.Finish();
    if (count < 0 && errno != EINTR) break;
    if (count > 0) hasher.Add({buffer.data(), static_cast<size_t>(count)});
  }
  const std::string cause = ErrnoText();
  return Unavailable("cannot read ", Quoted(path), ": ", cause);
}

absl::StatusOr<ProbedToolkit> ProbeToolkit(const WorkerOptions& options,
                                           const ToolkitFiles& files) {
  if (files.builtins.empty()) return Unavailable("there is no libnvrtc-builtins beside it");
  // The worker loads the library while this thread hashes it.
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<Worker> worker, Worker::Start(options, files));
  CUBIND_ASSIGN_OR_RETURN(const Digest library, DigestOfFile(files.nvrtc));
  CUBIND_ASSIGN_OR_RETURN(const Digest builtins, DigestOfFile(files.builtins));

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  const Tick tick = [&] {
    return std::chrono::steady_clock::now() < deadline ? absl::OkStatus()
                                                       : Timeout("it did not load in a minute");
  };
  CUBIND_ASSIGN_OR_RETURN(const v1::Hello hello, worker->AwaitHello(tick));
  Toolkit toolkit{.files = files,
                  .digest = Hasher().Add(library.view()).Add(builtins.view()).Finish(),
                  .version = static_cast<int>(hello.version()),
                  .archs = {hello.archs().begin(), hello.archs().end()},
                  .knows_no_cache = hello.knows_no_cache(),
                  .knows_random_seed = hello.knows_random_seed()};
  return ProbedToolkit{std::make_shared<const Toolkit>(std::move(toolkit)), std::move(worker)};
}

}  // namespace cubind
