#include "common/plan/lineup.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/plan/error_kind.h"

namespace cubind {
namespace {

absl::Status CheckRunsOnGpu(const std::vector<Arch>& archs, const v1::Gpu& gpu) {
  const int number = static_cast<int>(gpu.compute_capability());
  const auto runs = [&](const Arch& arch) { return arch.RunsOn(number); };
  if (number == 0 || std::any_of(archs.begin(), archs.end(), runs)) return absl::OkStatus();
  return UnsupportedArch(
      "code for ",
      absl::StrJoin(archs, ", ", [](std::string* out, const Arch& arch) { *out += arch.Name(); }),
      " does not load on the GPU, ", gpu.name(), gpu.name().empty() ? "" : ", ", "which is sm_",
      number, "; ask for sm_", number, " or native");
}

absl::StatusOr<std::vector<Wish>> WishesOf(const v1::Request& request, const Option* arch_option,
                                           const Limits& limits) {
  std::vector<v1::Target> targets(request.targets().begin(), request.targets().end());
  if (targets.empty()) targets.emplace_back();
  std::vector<Wish> wishes;
  for (const v1::Target& target : targets) {
    const int gpu = static_cast<int>(target.gpu().compute_capability());
    std::string list = target.arch();
    if (list.empty() && arch_option != nullptr) list = arch_option->value;
    if (list.empty() && gpu == 0) {
      return InvalidRequest("the request has no target; name an arch such as sm_90");
    }
    CUBIND_ASSIGN_OR_RETURN(const std::vector<Arch> archs,
                            ParseArchList(list.empty() ? "native" : list, gpu));
    CUBIND_RETURN_IF_ERROR(limits.CheckTargets(wishes.size() + archs.size()));
    CUBIND_RETURN_IF_ERROR(CheckRunsOnGpu(archs, target.gpu()));
    if (arch_option != nullptr && ParseArchList(arch_option->value, gpu).value_or(archs) != archs) {
      return InvalidRequest("the target ", list, " and the option -arch=", arch_option->value,
                            " disagree; give only one of them");
    }
    for (const Arch& arch : archs) {
      wishes.push_back({arch, static_cast<int>(target.driver_version())});
    }
  }
  return wishes;
}

void AddToLineup(const std::string& asked, const absl::StatusOr<Selection>& selection,
                 Lineup& lineup) {
  v1::Choice& choice = lineup.choices.emplace_back();
  choice.set_asked(asked);
  if (!selection.ok()) {
    choice.set_reason(absl::StrCat("left out: ", selection.status().message()));
    return;
  }
  if (selection->arch.number != 0) choice.set_arch(selection->arch.Name());
  choice.set_toolkit(CudaVersionName(selection->toolkit->version));
  choice.set_reason(selection->reason);
  const auto same = [&](const Selection& other) { return other.arch == selection->arch; };
  if (std::none_of(lineup.selections.begin(), lineup.selections.end(), same)) {
    lineup.selections.push_back(*selection);
  }
}

// PTX for the highest plain arch. That of an `a` or `f` variant is of no use to later GPUs.
void AddPtxForLaterGpus(int driver_version, const Toolkits& toolkits, Lineup& lineup) {
  int highest = 0;
  for (const Selection& selection : lineup.selections) {
    if (selection.arch.ptx) return;
    if (selection.arch.variant == '\0') highest = std::max(highest, selection.arch.number);
  }
  if (highest == 0) return;
  absl::StatusOr<Selection> ptx =
      ChooseTarget({Arch{.number = highest, .ptx = true}, driver_version}, toolkits);
  if (ptx.ok()) ptx->reason = "PTX for later GPUs";
  AddToLineup("", ptx, lineup);
}

absl::StatusOr<Lineup> VerbatimLineup(const v1::Request& request, const Option* arch_option,
                                      const Toolkits& toolkits) {
  if (!request.targets().empty() || !request.link().empty() ||
      request.format() != v1::FORMAT_UNSPECIFIED) {
    return InvalidRequest("a verbatim request takes no targets, format or link inputs");
  }
  Lineup lineup;
  if (arch_option == nullptr) {
    AddToLineup("", Selection{Arch{}, toolkits.front(), "NVRTC's default arch"}, lineup);
    return lineup;
  }
  CUBIND_ASSIGN_OR_RETURN(const Arch arch, ParseArch(arch_option->value));
  CUBIND_ASSIGN_OR_RETURN(const Selection selection, ChooseTarget({arch}, toolkits));
  AddToLineup(arch.Name(), selection, lineup);
  return lineup;
}

}  // namespace

absl::StatusOr<Lineup> ChooseLineup(const v1::Request& request, const std::vector<Option>& options,
                                    const Toolkits& toolkits, const Limits& limits) {
  CUBIND_ASSIGN_OR_RETURN(Toolkits pinned, PinnedToolkits(request.toolkit(), toolkits));
  const Option* arch_option = FindOption(options, OptionRole::kArch);
  if (request.verbatim()) return VerbatimLineup(request, arch_option, pinned);
  if (!v1::Format_IsValid(request.format())) return InvalidRequest("unknown format");

  CUBIND_ASSIGN_OR_RETURN(std::vector<Wish> wishes, WishesOf(request, arch_option, limits));
  const bool links = !request.link().empty();
  const bool lto = FindOption(options, OptionRole::kLto) != nullptr;
  // A linker refuses code from a newer toolkit, so code for it comes from one that can link.
  const Option* rdc = FindOption(options, OptionRole::kRelocatable);
  if (links || lto || request.format() == v1::FORMAT_LTOIR ||
      (rdc != nullptr && rdc->value == "true")) {
    std::stable_partition(pinned.begin(), pinned.end(), [](const ToolkitPtr& toolkit) {
      return !toolkit->files.nvjitlink.empty();
    });
  }
  Lineup lineup{request.format()};
  if (lineup.format == v1::FORMAT_UNSPECIFIED) {
    if (wishes.size() > 1) lineup.format = v1::FORMAT_FATBIN;
    if (wishes.size() == 1 && lto && !links) lineup.format = v1::FORMAT_LTOIR;
  }
  const bool fatbin = lineup.format == v1::FORMAT_FATBIN;
  if (wishes.size() > 1 && !fatbin) {
    return InvalidRequest("the format ", NameOf(lineup.format), " holds one arch, and ",
                          wishes.size(), " are asked for; use the format fatbin");
  }
  // The linker makes SASS only.
  const bool sass_only =
      links || (lto && lineup.format != v1::FORMAT_LTOIR) || lineup.format == v1::FORMAT_CUBIN;
  if (links && lineup.format == v1::FORMAT_LTOIR) {
    return InvalidRequest("linking makes SASS, not LTO-IR; use the format cubin or fatbin");
  }

  absl::Status refusal;
  for (Wish& wish : wishes) {
    const std::string asked = wish.arch.Name();
    if (lineup.format == v1::FORMAT_PTX) wish.arch.ptx = true;
    if (lineup.format == v1::FORMAT_LTOIR) wish.arch.ptx = false;
    if (wish.arch.ptx && sass_only) {
      return InvalidRequest(wish.arch.Name(), " is PTX, but a cubin, linking and -dlto need SASS; ",
                            "ask for sm_", wish.arch.BareName());
    }
    wish.ptx_allowed = !sass_only && lineup.format != v1::FORMAT_LTOIR;
    const absl::StatusOr<Selection> selection = ChooseTarget(wish, pinned);
    refusal.Update(selection.status());
    if (!refusal.ok() && !request.drop_unsupported_targets()) return refusal;
    AddToLineup(asked, selection, lineup);
  }
  if (lineup.selections.empty()) return refusal;

  if (fatbin && !sass_only) AddPtxForLaterGpus(wishes.front().driver_version, pinned, lineup);
  if (lineup.format == v1::FORMAT_UNSPECIFIED) {
    lineup.format = lineup.selections.front().arch.ptx ? v1::FORMAT_PTX : v1::FORMAT_CUBIN;
  }
  return lineup;
}

}  // namespace cubind
