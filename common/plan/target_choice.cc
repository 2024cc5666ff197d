#include "common/plan/target_choice.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"

namespace cubind {
namespace {

// Toolkits report plain archs only. `a` variants came with 9.0, and `f` with 10.0 in CUDA 12.9.
bool Builds(const Toolkit& toolkit, const Arch& arch) {
  if (arch.variant == 'a' && arch.number < 90) return false;
  if (arch.variant == 'f' && (arch.number < 100 || toolkit.version < 12090)) return false;
  return std::binary_search(toolkit.archs.begin(), toolkit.archs.end(), arch.number);
}

// The highest arch of the wanted kind that runs on the wish's GPU. `driver` 0 accepts any toolkit.
std::optional<Selection> Nearest(const Wish& wish, bool ptx, int driver, const Toolkits& toolkits) {
  std::optional<Selection> best;
  for (const ToolkitPtr& toolkit : toolkits) {
    if (driver != 0 && !DriverLoads(driver, toolkit->version, ptx)) continue;
    for (const int number : toolkit->archs) {
      const Arch arch{number, wish.arch.variant, ptx};
      const bool allowed = wish.driver_version != 0 || number == wish.arch.number;
      if (allowed && Builds(*toolkit, arch) && arch.RunsOn(wish.arch.number) &&
          (!best || number > best->arch.number)) {
        best = Selection{arch, toolkit};
      }
    }
  }
  return best;
}

std::optional<Selection> BestFor(const Wish& wish, int driver, const Toolkits& toolkits) {
  if (!wish.arch.ptx) {
    if (auto sass = Nearest(wish, false, driver, toolkits)) return sass;
    if (!wish.ptx_allowed || wish.driver_version == 0) return std::nullopt;
  }
  return Nearest(wish, true, driver, toolkits);
}

std::string ReasonFor(const Wish& wish, const Selection& chosen) {
  const std::string toolkit = absl::StrCat("toolkit ", CudaVersionName(chosen.toolkit->version));
  if (chosen.arch == wish.arch) {
    return absl::StrCat(chosen.arch.ptx ? "PTX as asked" : "exact SASS", " from ", toolkit);
  }
  return absl::StrCat("no toolkit for this driver builds ", wish.arch.Name(), ", so ",
                      chosen.arch.ptx ? "the driver will compile PTX for " : "compatible SASS for ",
                      chosen.arch.Name(), " from ", toolkit);
}

std::string DescribeToolkits(const Toolkits& toolkits) {
  return absl::StrJoin(toolkits, ", ", [](std::string* out, const ToolkitPtr& toolkit) {
    absl::StrAppend(out, CudaVersionName(toolkit->version), " (sm_",
                    absl::StrJoin(toolkit->archs, " sm_"), ")");
  });
}

std::string RemedyForArch(const Wish& wish, const Toolkits& toolkits) {
  Wish other = wish;
  other.arch.variant = '\0';
  other.driver_version = 0;
  if (BestFor(other, 0, toolkits)) {
    return absl::StrCat("They have no such variant: ask for ", other.arch.Name(), ".");
  }
  const int number = wish.arch.number;
  if (number < 50) return "CUDA 11.8 was the last to build for any GPU before sm_50.";
  if (number < 75) {
    return "CUDA 12.9 is the last that builds for sm_50 to sm_72: install "
           "nvidia-cuda-nvrtc-cu12 and give its folder to the daemon with --toolkit.";
  }
  return absl::StrCat(
      "If the GPU is newer than they are, install a newer nvidia-cuda-nvrtc and give its folder to "
      "the daemon with --toolkit",
      wish.driver_version == 0 ? ", or state the driver (--driver) to get compatible code." : ".");
}

}  // namespace

absl::StatusOr<Selection> ChooseTarget(const Wish& wish, const Toolkits& toolkits) {
  if (std::optional<Selection> chosen = BestFor(wish, wish.driver_version, toolkits)) {
    chosen->reason = ReasonFor(wish, *chosen);
    return *std::move(chosen);
  }
  const std::string driver = CudaVersionName(wish.driver_version);
  const std::string problem =
      absl::StrCat("cannot build for ", wish.arch.Name(),
                   wish.driver_version == 0 ? "" : absl::StrCat(" with a CUDA ", driver, " driver"),
                   ". The daemon's toolkits: ", DescribeToolkits(toolkits), ". ");
  // The oldest toolkit that would do asks the least of the driver.
  Toolkits oldest_first = toolkits;
  std::ranges::sort(oldest_first, {}, [](const ToolkitPtr& toolkit) { return toolkit->version; });
  const std::optional<Selection> with_newer_driver = BestFor(wish, 0, oldest_first);
  if (!with_newer_driver) return UnsupportedArch(problem, RemedyForArch(wish, toolkits));

  const int version = with_newer_driver->toolkit->version;
  const bool ptx = with_newer_driver->arch.ptx;
  return DriverTooOld(
      problem, "Upgrade the driver to one for CUDA ",
      CudaVersionName(ptx ? version : version / 1000 * 1000),
      " or later, or give the daemon a toolkit of CUDA ",
      ptx ? absl::StrCat(driver, " or older") : absl::StrCat(wish.driver_version / 1000, ".x"),
      " that knows this GPU, with --toolkit.");
}

absl::StatusOr<Toolkits> PinnedToolkits(absl::string_view pin, const Toolkits& toolkits) {
  if (toolkits.empty()) {
    return Unavailable(
        "the daemon has no toolkit; install one (pip install nvidia-cuda-nvrtc) and give its "
        "folder to the daemon with --toolkit or CUDA_HOME");
  }
  if (pin.empty()) return toolkits;
  const std::optional<Digest> digest = Digest::FromHex(pin);
  int version = 0;
  if (!digest) {
    CUBIND_ASSIGN_OR_RETURN(version, ParseCudaVersion(pin));
  }
  const int precision = absl::StrContains(pin, '.') ? 1 : 1000;
  Toolkits pinned;
  std::copy_if(toolkits.begin(), toolkits.end(), std::back_inserter(pinned),
               [&](const ToolkitPtr& toolkit) {
                 return digest ? toolkit->digest == *digest
                               : toolkit->version / precision == version / precision;
               });
  if (pinned.empty()) {
    return InvalidRequest("the daemon has no toolkit ", Quoted(pin), ", only ",
                          DescribeToolkits(toolkits), "; start it with --toolkit DIR to add one");
  }
  return pinned;
}

}  // namespace cubind
