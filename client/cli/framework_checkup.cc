#include "client/cli/framework_checkup.h"

#include <sys/mman.h>

#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/json.h"
#include "client/shim/variables.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/unique_fd.h"

namespace cubind {
namespace {

using Level = Finding::Level;

bool ShimIsPreloaded() { return absl::StrContains(GetEnv("LD_PRELOAD"), shim::kShimName); }

// The last line that `text` has before its last `skipped` ones.
std::string LineFromEnd(const std::string& text, size_t skipped) {
  const std::vector<std::string> lines = absl::StrSplit(text, '\n', absl::SkipWhitespace());
  return lines.size() > skipped ? lines[lines.size() - 1 - skipped] : "";
}

Finding RunProbe(const std::string& python, const std::string& probe, const std::string& module,
                 const std::string& engine, const SessionOptions& session) {
  const UniqueFd errors(memfd_create("errors", MFD_CLOEXEC));
  Command command{.arguments = {InstallFolder() + "/cubin", "run", "--fresh-caches", "--no-ahead",
                                "--json", "--", python, probe},
                  .environment = OwnEnvironment(),
                  .descriptors = {{errors.get(), STDERR_FILENO}},
                  .own_process_group = false};
  if (!session.address.empty())
    command.arguments.insert(command.arguments.begin() + 2, "--address=" + session.address);
  const absl::StatusOr<pid_t> pid = Spawn(command);
  const bool failed = !pid.ok() || WaitForExit(*pid) != 0;
  const std::string output = ContentOf(errors.get());
  const Json summary = Json::parse(LineFromEnd(output, 0), nullptr, /*allow_exceptions=*/false);
  if (failed || !summary.is_object()) {
    return {module, Level::kWarning, "a small kernel does not compile: " + LineFromEnd(output, 1),
            absl::StrCat("run ", probe, " with ", python, " to see why")};
  }
  const Json counts = summary["engines"].value(engine, Json::object());
  if (counts.value("hits", 0) + counts.value("compiled", 0) > 0)
    return {.check = module, .detail = "a small kernel is cached, as " + engine};
  std::string reason = "none of its compiles reached cubind";
  for (const Json& row : summary["uncached"]) {
    if (row["engine"] == engine) reason = row["reason"];
  }
  Finding finding = Finding::Problem(module, reason, "upgrade cubind, or see docs/frameworks.md");
  finding.detail = "a small kernel is not cached: " + finding.detail;
  return finding;
}

}  // namespace

bool ServesProgramsHere() {
  return ShimIsPreloaded() || !GetEnv("KUBERNETES_SERVICE_HOST").empty();
}

void CheckFrameworks(const SessionOptions& session, std::vector<Finding>& findings) {
  if (ShimIsPreloaded()) {
    findings.push_back(
        {.check = "shim", .detail = "it is preloaded into programs that start here"});
  } else if (ServesProgramsHere()) {
    findings.push_back({"shim", Level::kWarning,
                        "it is not preloaded, so only programs under `cubin run` are served",
                        "label the pod with cubind=enabled, or see docs/kubernetes.md"});
  }
  const std::string python = FindOnPath("python3");
  if (python.empty()) return;
  constexpr char kIsInstalled[] =
      "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))";
  for (const std::string& probe : Glob(InstallFolder() + "/../lib/cubind/probes", "*_for_*.py")) {
    const std::pair<std::string, std::string> names =
        absl::StrSplit(absl::StripSuffix(BaseNameOf(probe), ".py"), "_for_");
    const auto& [module, engine] = names;
    if (CaptureOutput({{python, "-c", kIsInstalled, module}, OwnEnvironment()}).ok())
      findings.push_back(RunProbe(python, probe, module, engine, session));
  }
}

}  // namespace cubind
