#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/daemon_sessions.h"
#include "client/cli/first_run_flags.h"
#include "client/cli/job_bundle.h"
#include "client/cli/report.h"
#include "client/cli/run_summary.h"
#include "client/cli/supervise.h"
#include "client/session/recorder.h"
#include "client/shim/variables.h"
#include "common/base/files.h"
#include "common/base/output_file.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "frameworks/declared.h"

namespace cubind {
namespace {

struct RunFlags {
  CommonFlags common;
  FirstRunFlags first_run;
  std::string record;
  std::string bundle;
  std::string report;
  std::string trace;
  bool fresh_caches = false;
  bool any_toolkit = false;
  bool quiet = false;
  std::vector<std::string> command;

  bool caches_aside() const { return fresh_caches || !record.empty() || !bundle.empty(); }
};

void SetVariable(const char* name, const std::string& value) {
  setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
}

// Prepends `item` to a variable that holds a list separated by colons.
void PrependToVariable(const char* name, const std::string& item) {
  const std::string rest = GetEnv(name);
  SetVariable(name, rest.empty() ? item : absl::StrCat(item, ":", rest));
}

// CuPy's cache is made empty, not disabled: disabling it changes the names of CuPy's programs.
void MoveCaches(std::span<const char* const> variables, const std::string& run_folder) {
  for (const char* variable : variables) {
    const std::string folder = absl::StrCat(run_folder, "/", variable);
    mkdir(folder.c_str(), 0700);
    SetVariable(variable, folder);
  }
}

bool FitsLdPreload(const std::string& path) {
  return path.find_first_of(" :$") == std::string::npos;
}

absl::StatusOr<std::string> MakeRunFolder() {
  for (const std::string& base :
       {GetEnv("TMPDIR"), std::string("/tmp"), StateFolder(), std::string("/dev/shm")}) {
    std::string folder = base + "/cubin-run-XXXXXX";
    if (base.starts_with('/') && FitsLdPreload(base) && mkdtemp(folder.data()) != nullptr) {
      return folder;
    }
  }
  return Unavailable("cannot make a temporary folder: ", ErrnoText(),
                     "; set TMPDIR to a folder that can be written");
}

absl::Status PreloadShim(const std::string& run_folder) {
  const std::string expected = InstallFolder() + "/../lib/libcubind-shim.so";
  std::string shim = RealPath(expected);
  if (shim.empty()) return Unavailable(Quoted(expected), " is missing; reinstall cubind");
  if (!FitsLdPreload(shim)) {
    const std::string link = run_folder + "/libcubind-shim.so";
    if (symlink(shim.c_str(), link.c_str()) != 0) {
      return Unavailable("cannot make a link in ", run_folder, ": ", ErrnoText());
    }
    shim = link;
  }
  // The shim goes last in LD_PRELOAD, because a sanitizer's runtime must come first.
  const std::string others = GetEnv("LD_PRELOAD");
  SetVariable("LD_PRELOAD", others.empty() ? shim : absl::StrCat(others, ":", shim));
  // AddressSanitizer demands to be first even when it is linked in, so its check is turned off.
  PrependToVariable("ASAN_OPTIONS", "verify_asan_link_order=0");
  return absl::OkStatus();
}

absl::Status SetUpEnvironment(const RunFlags& flags, const std::string& run_folder) {
  const SessionOptions& session = flags.common.session;
  if (!session.address.empty()) {
    CUBIND_ASSIGN_OR_RETURN(std::vector<Address> addresses, ParseAddresses(session.address));
    std::string list;
    for (Address& address : addresses) {
      if (address.is_unix()) address.path = FromWorkingFolder(address.path);
      absl::StrAppend(&list, list.empty() ? "" : ",", address.ToString());
    }
    SetVariable("CUBIND_ADDRESS", list);
  }
  for (const std::string& path : session.allow_read) {
    PrependToVariable("CUBIND_ALLOW_READ", FromWorkingFolder(path));
  }
  if (flags.any_toolkit) SetVariable(shim::kAnyToolkitVariable, "1");
  if (!flags.record.empty()) {
    PrepareRecording(flags.record);
    if (!UniqueFd(open(flags.record.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600))) {
      const std::string cause = ErrnoText();
      return InvalidRequest("cannot record to ", Quoted(flags.record), ": ", cause);
    }
    SetVariable("CUBIND_RECORD", FromWorkingFolder(flags.record));
  }
  if (flags.caches_aside()) MoveCaches(kFrameworkCacheVariables, run_folder);
  if (!flags.first_run.quick.empty()) MoveCaches(kQuickCacheVariables, run_folder);
  return PreloadShim(run_folder);
}

void Report(const RunFlags& flags, const RunSummary& summary) {
  const auto write = [](const std::string& path, const std::string& content) {
    if (const absl::Status written = WriteOutput(path, content); !written.ok())
      PrintNote(written.message());
  };
  if (!flags.report.empty()) write(flags.report, summary.ToJson(/*kernels=*/true));
  if (!flags.trace.empty()) write(flags.trace, TraceJson(summary));
  for (const std::string& note : summary.notes) {
    if (!flags.common.json) PrintNote(note);
  }
  if (flags.quiet) return;
  if (flags.common.json) return Print(summary.ToJson(/*kernels=*/false), stderr);
  if (isatty(STDERR_FILENO) != 0) Print(summary.Details(), stderr);
  Print(summary.Line(flags.caches_aside()), stderr);
}

// Whether a command succeeded or was told to stop, as a server is. A shell adds 128 to a signal.
bool EndedAsAsked(int status) {
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
  return status == 0 || signal == SIGTERM || signal == SIGINT;
}

// Returns the command's wait status.
absl::StatusOr<int> RunUnderShim(const RunFlags& flags) {
  if (flags.command.empty()) {
    return InvalidRequest("there is no command; give it after --, as in cubin run -- python a.py");
  }
  if (!flags.report.empty()) CUBIND_RETURN_IF_ERROR(CheckOutput(flags.report, {flags.record}));
  if (!flags.trace.empty())
    CUBIND_RETURN_IF_ERROR(CheckOutput(flags.trace, {flags.record, flags.report}));
  CUBIND_ASSIGN_OR_RETURN(const std::string folder, MakeRunFolder());
  const absl::Cleanup remove = [&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  };
  CUBIND_RETURN_IF_ERROR(flags.first_run.Apply(flags.common.session, folder));
  std::optional<JobBundle> bundle;
  if (!flags.bundle.empty()) {
    CUBIND_RETURN_IF_ERROR(CheckOutput(flags.bundle, {flags.record, flags.report, flags.trace}));
    CUBIND_ASSIGN_OR_RETURN(bundle, JobBundle::Begin(flags.common.session, folder));
    SetVariable(shim::kUsedEntriesVariable, bundle->list());
  }
  CUBIND_RETURN_IF_ERROR(SetUpEnvironment(flags, folder));
  const std::string tally = folder + "/tally";
  CUBIND_RETURN_IF_ERROR(WriteFileAtomically(tally, ""));
  const std::string outer_tally = GetEnv(shim::kTallyVariable);
  SetVariable(shim::kTallyVariable, tally);

  CUBIND_ASSIGN_OR_RETURN(const int status, Supervise(flags.command));
  FlushSharedCaches(flags.common.session);
  const std::string events = ReadFile(tally).value_or("");
  // A `cubin run` around this one counts these requests too.
  if (const UniqueFd outer(open(outer_tally.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)); outer)
    WriteAll(outer.get(), events);
  const RunSummary summary = RunSummary::Of(events);
  absl::StatusOr<std::string> bundled = "";
  if (bundle && EndedAsAsked(status)) {
    bundled = bundle->Write(flags.bundle, summary);
  } else if (bundle) {
    bundled = InvalidRequest(Quoted(flags.bundle), " is not written, because the command failed");
  }
  if (bundle && bundled.ok() && !flags.quiet && !flags.common.json) PrintNote(*bundled);
  Report(flags, summary);
  if (!bundled.ok() && status == 0) return bundled.status();
  if (!bundled.ok()) PrintNote(bundled.status().message());
  return status;
}

}  // namespace

CommandSpec RunCommand() {
  const auto flags = std::make_shared<RunFlags>();
  return {
      .name = "run",
      .summary = "Run a program, with the CUDA compiles of it and its children sent to cubind",
      .example = "cubin run -- python train.py",
      .flags = {{"--fresh-caches", "",
                 "Give frameworks empty kernel caches of their own for this run",
                 &flags->fresh_caches},
                {"--record", "FILE.jsonl",
                 "Add each request to this file, for `cubin warm`; implies --fresh-caches",
                 &flags->record},
                {"--bundle", "FILE",
                 "Write all that the job uses here, for `cubin import`; implies --fresh-caches",
                 &flags->bundle},
                {"--any-toolkit", "",
                 "If the daemon lacks the program's NVRTC, accept one of the same major version",
                 &flags->any_toolkit},
                {"--report", "FILE",
                 "Write the closing line's figures here, and a row for each request, as JSON",
                 &flags->report},
                {"--trace", "FILE.json",
                 "Write a timeline of the job's compiles here, for Perfetto", &flags->trace},
                {"-q,--quiet", "", "Print no closing line", &flags->quiet},
                {"--json", "", "Print the closing line, on standard error, as JSON",
                 &flags->common.json},
                flags->first_run.Ahead(),
                flags->first_run.NoAhead(),
                flags->first_run.Quick(),
                flags->common.Address(),
                flags->common.AllowRead()},
      .rest = &flags->command,
      .run = [flags] {
        const absl::StatusOr<int> status = RunUnderShim(*flags);
        return status.ok() ? EndLike(*status) : Fail(status.status(), flags->common.json);
      }};
}

}  // namespace cubind
