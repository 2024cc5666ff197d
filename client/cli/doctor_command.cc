#include <algorithm>
#include <array>
#include <memory>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/checkup.h"
#include "client/cli/commands.h"
#include "client/cli/common_flags.h"
#include "client/cli/framework_checkup.h"
#include "client/cli/json.h"
#include "client/cli/library_checkup.h"
#include "client/cli/report.h"
#include "common/cuda/arch.h"

namespace cubind {
namespace {

struct DoctorFlags {
  CommonFlags common;
  std::vector<std::string> archs;
  std::string driver;
  bool frameworks = false;
};

struct LevelStyle {
  const char* name;
  Colour colour;
};

LevelStyle StyleOf(Finding::Level level) {
  constexpr std::array<LevelStyle, 3> kStyles = {
      {{"ok", Colour::kGreen}, {"warning", Colour::kYellow}, {"problem", Colour::kRed}}};
  return kStyles.at(static_cast<size_t>(level));
}

absl::StatusOr<Hardware> HardwareToCheck(const DoctorFlags& flags, std::vector<Finding>& findings) {
  Hardware hardware;
  if (flags.archs.empty() && flags.driver.empty()) return CheckHardware(findings);
  if (!flags.driver.empty()) {
    CUBIND_ASSIGN_OR_RETURN(hardware.driver_version, ParseCudaVersion(flags.driver));
  }
  if (flags.archs.empty()) return hardware;
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Arch> archs,
                          ParseArchList(absl::StrJoin(flags.archs, ",")));
  for (const Arch& arch : archs) {
    v1::Target& target = hardware.gpus.emplace_back();
    target.set_arch(arch.Name());
    target.set_driver_version(hardware.driver_version);
  }
  return hardware;
}

void PrintFindings(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    const LevelStyle style = StyleOf(finding.level);
    Print(absl::StrFormat("%s %-9s %s\n",
                          Painted(style.colour, absl::StrFormat("%-8s", style.name)), finding.check,
                          Printable(finding.detail)));
    if (!finding.fix.empty()) Print(absl::StrFormat("%18s %s\n", "fix:", Printable(finding.fix)));
  }
}

absl::StatusOr<int> RunDoctor(const DoctorFlags& flags) {
  std::vector<Finding> findings;
  CUBIND_ASSIGN_OR_RETURN(const Hardware hardware, HardwareToCheck(flags, findings));
  Session session(flags.common.session);
  CheckService(session, hardware, findings);
  if (const std::string caches = FrameworkCaches(); !caches.empty())
    findings.push_back({.check = "cache", .detail = "frameworks look first in " + caches});
  if (flags.frameworks || ServesProgramsHere()) CheckFrameworks(flags.common.session, findings);
  CheckLibraries(hardware, findings);

  const bool healthy = std::ranges::count(findings, Finding::Level::kProblem, &Finding::level) == 0;
  if (flags.common.json) {
    Json checks = Json::array();
    for (const Finding& finding : findings) {
      checks.push_back({{"check", finding.check},
                        {"status", StyleOf(finding.level).name},
                        {"detail", finding.detail},
                        {"fix", finding.fix}});
    }
    PrintJson({{"ok", healthy}, {"checks", checks}});
  } else {
    PrintFindings(findings);
  }
  return healthy ? 0 : ExitCodeFor(v1::ERROR_KIND_UNAVAILABLE);
}

}  // namespace

CommandSpec DoctorCommand() {
  const auto flags = std::make_shared<DoctorFlags>();
  return {.name = "doctor",
          .summary = "Check the driver, GPUs, daemon, compilers, frameworks, cache and libraries",
          .example = "cubin doctor\ncubin doctor --arch sm_90 --driver 12.4",
          .flags = flags->common.WithDaemon(
              {{"--arch", "LIST", "Check for these GPUs, not this machine's", &flags->archs},
               {"--driver", "VERSION",
                "Check for a driver of this CUDA version, not this machine's", &flags->driver},
               {"--frameworks", "",
                "Have each installed framework compile a kernel, as is done in a pod",
                &flags->frameworks},
               flags->common.Json()}),
          .run = [flags] { return RunDoctor(*flags); }};
}

}  // namespace cubind
