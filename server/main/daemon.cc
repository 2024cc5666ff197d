#include "server/main/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "absl/strings/match.h"
#include "common/base/descriptors.h"
#include "common/base/files.h"
#include "common/base/net/address.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/cuda/arch.h"
#include "common/files/resources.h"
#include "server/main/monitor/monitor.h"

namespace cubind {
namespace {

absl::Status CheckOptions(const DaemonOptions& options) {
  constexpr uint64_t kMostWorkers = 4096;
  if (options.workers > kMostWorkers)
    return InvalidRequest("--workers: the most is ", kMostWorkers);
  for (const auto& [flag, zero] :
       {std::pair("--compile-timeout", options.compile_timeout.count() == 0),
        std::pair("--client-timeout", options.client_timeout.count() == 0),
        std::pair("--worker-memory", options.worker_memory == 0)}) {
    if (zero) return InvalidRequest(flag, " must be more than 0");
  }
  for (const std::string& folder : options.read_only_caches) {
    if (access((folder + "/v1").c_str(), R_OK | X_OK) == 0) continue;
    const std::string cause = ErrnoText();
    return InvalidRequest("--read-only-cache: cannot read ", Quoted(folder + "/v1"), ": ", cause,
                          "; fill the folder with `cubin import`, and let this user read it");
  }
  for (const std::string& compiler : options.host_compilers) {
    if (access(FindOnPath(compiler).c_str(), X_OK) != 0)
      return InvalidRequest("--host-compiler: there is no program ", Quoted(compiler));
  }
  for (const std::string& path : options.warm) {
    if (access(path.c_str(), R_OK) == 0) continue;
    const std::string cause = ErrnoText();
    return InvalidRequest("--warm: cannot read ", Quoted(path), ": ", cause);
  }
  for (const std::string& list : options.warm_archs) {
    constexpr int kAnyGpu = 90;
    CUBIND_RETURN_IF_ERROR(ParseArchList(list, kAnyGpu).status());
  }
  return absl::OkStatus();
}

void MakePathsAbsolute(DaemonOptions& options) {
  if (options.cache_dir.empty()) options.cache_dir = DefaultCacheFolder();
  const auto fix = [](std::string& path) { path = FromWorkingFolder(path); };
  for (std::string* path : {&options.cache_dir, &options.log_file, &options.tls_cert,
                            &options.tls_key, &options.tls_client_ca, &options.tokens}) {
    fix(*path);
  }
  for (std::string& compiler : options.host_compilers) {
    if (absl::StrContains(compiler, '/')) fix(compiler);
  }
  for (auto* paths : {&options.toolkits, &options.read_only_caches, &options.warm})
    std::ranges::for_each(*paths, fix);
}

absl::Status StartLog(const DaemonOptions& options) {
  constexpr size_t kLogFileBytes = size_t{4} << 20;
  try {
    spdlog::set_default_logger(
        options.log_file.empty()
            ? spdlog::stderr_logger_mt("cubind")
            : spdlog::rotating_logger_mt("cubind", options.log_file, kLogFileBytes, 1));
  } catch (const spdlog::spdlog_ex& error) {
    return InvalidRequest("--log-file: ", error.what());
  }
  spdlog::set_pattern("%Y-%m-%d %T.%e %l: %v");
  if (options.log_format == "json") LogAsJson();
  spdlog::set_level(spdlog::level::from_str(options.log_level));
  spdlog::flush_on(spdlog::level::debug);
  return absl::OkStatus();
}

void TuneProcess() {
  // A client that leaves, or a file that passes `ulimit -f`, is an error and not the end.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // An ignored SIGCHLD, if inherited, would hide how workers end.
  std::signal(SIGCHLD, SIG_DFL);
  // Each stream has a thread. With an arena for each, freed memory would pile up.
  mallopt(M_ARENA_MAX, 4);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

void SilenceStream(int stream) {
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), stream);
}

// The parent relays the child's stderr until the child closes it, and so no worker inherits the
// caller's. A NUL byte says that the child is ready. Returns only in the child.
absl::Status Detach() {
  CloseDescriptorsAbove(STDERR_FILENO);
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) return Unavailable("cannot detach: ", ErrnoText());
  const UniqueFd from_child(ends[0]);
  UniqueFd to_parent(ends[1]);
  if (child == 0) {
    setsid();
    dup2(to_parent.get(), STDERR_FILENO);
    SilenceStream(STDIN_FILENO);
    SilenceStream(STDOUT_FILENO);
    return absl::OkStatus();
  }
  to_parent.Close();
  for (char c = 0; read(from_child.get(), &c, 1) == 1; std::fputc(c, stderr)) {
    if (c == '\0') _exit(0);
  }
  const int status = WaitForExit(child);
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 3);
}

absl::Status StartAndServe(DaemonOptions& options) {
  CUBIND_RETURN_IF_ERROR(CheckOptions(options));
  MakePathsAbsolute(options);
  if (options.clean_start) ShedInheritedSettings();
  TuneProcess();
  if (options.detach) CUBIND_RETURN_IF_ERROR(Detach());
  CUBIND_RETURN_IF_ERROR(StartLog(options));
  const absl::Status status = Serve(options, [&] {
    if (!options.detach) return;
    // The folder that it was started in may need to be unmounted.
    std::error_code ignored;
    std::filesystem::current_path("/", ignored);
    WriteAll(STDERR_FILENO, absl::string_view("", 1));
    SilenceStream(STDERR_FILENO);
  });
  // Whoever detaches a daemon wants one to be there.
  return options.detach && absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
}

}  // namespace

DaemonOptions DefaultOptions() {
  DaemonOptions options;
  const std::optional<uint64_t> limit = Resources().MemoryLimit();
  if (!limit) return options;
  options.worker_memory = std::min(options.worker_memory, *limit / 4 * 3);
  options.prefix_memory = std::min(options.prefix_memory, *limit / 4);
  options.memory_cache_size = std::min(options.memory_cache_size, *limit / 16);
  options.shared.queue_bytes = std::min(options.shared.queue_bytes, *limit / 16);
  return options;
}

int RunDaemon(DaemonOptions options) {
  const absl::Status status = StartAndServe(options);
  return status.ok() ? 0 : ReportFailure(status);
}

int ReportFailure(const absl::Status& status) {
  WriteAll(STDERR_FILENO, absl::StrCat("cubind: ", status.message(), "\n"));
  return absl::IsInvalidArgument(status) ? 2 : 3;
}

}  // namespace cubind
