#include "client/lib/backend/local_compile.h"

#include <algorithm>
#include <chrono>

#include "client/session/session.h"
#include "client/lib/backend/std_header_files.h"
#include "common/cuda/discovery.h"
#include "common/base/files.h"
#include "engines/nvrtc/plan/nvcc_flags.h"
#include "engines/nvrtc/plan/nvrtc.h"
#include "common/base/paths.h"
#include "common/plan/lineup.h"
#include "common/plan/outputs.h"
#include "common/plan/plan.h"
#include "common/base/text.h"

namespace cubind {
namespace {

// Null if it does not load.
ToolkitPtr LoadLocalToolkit(const ToolkitFiles& files) {
  const absl::StatusOr<Nvrtc> nvrtc = Nvrtc::Load(files.nvrtc, files.builtins);
  if (!nvrtc.ok()) return nullptr;
  return std::make_shared<Toolkit>(
      Toolkit{.files = files,
              .version = nvrtc->Version(),
              .archs = nvrtc->Archs(),
              .knows_no_cache = nvrtc->KnowsOption("--no-cache"),
              .knows_random_seed = nvrtc->KnowsOption("-frandom-seed=0")});
}

// In the daemon's order. Nothing is remembered: a library that is loaded opens again at once.
Toolkits LocalToolkits() {
  Toolkits toolkits;
  for (const std::vector<std::string>& places : UsualToolkitPlaces()) {
    const auto group = std::ssize(toolkits);
    for (const std::string& place : places) {
      for (const ToolkitFiles& files : FindToolkitsAt(place)) {
        const auto same = [&](const ToolkitPtr& other) {
          return other->files.nvrtc == files.nvrtc;
        };
        if (std::any_of(toolkits.begin(), toolkits.end(), same)) continue;
        if (ToolkitPtr toolkit = LoadLocalToolkit(files)) toolkits.push_back(toolkit);
      }
    }
    std::stable_sort(
        toolkits.begin() + group, toolkits.end(),
        [](const ToolkitPtr& a, const ToolkitPtr& b) { return a->version > b->version; });
  }
  return toolkits;
}

// NVRTC starts relative paths at the process's working directory, which is not ours to change.
void StartPathsAtWorkingDirectory(v1::Request& request, std::vector<Option>& options) {
  const std::string folder = AbsolutePath(request.working_directory());
  if (folder == AbsolutePath("")) return;
  request.set_name(JoinPath(folder, request.name().empty() ? "default_program" : request.name()));
  for (Option& option : options) {
    std::string path = JoinPath(folder, option.value);
    if (option.role == OptionRole::kIncludeFolder ||
        (option.role == OptionRole::kPreInclude && FileStamp::Of(path))) {
      option.value = std::move(path);
    }
  }
}

v1::JobResult CompileWithStdHeaders(const Nvrtc& nvrtc, v1::CompileJob job) {
  auto& options = *job.mutable_options();
  const auto option =
      std::find(options.begin(), options.end(), absl::StrCat("-I", kStdHeaderFolder));
  if (option == options.end()) return nvrtc.Compile(job);
  const StdHeaderFiles files;
  *option = "-I" + files.folder();
  return nvrtc.Compile(job);
}

// What the daemon refuses may still be something that NVRTC takes.
absl::StatusOr<std::vector<Option>> LocalOptions(const v1::Request& request) {
  if (absl::StatusOr<RequestOptions> parsed = OptionsOf(request); parsed.ok()) {
    return std::move(parsed->options);
  }
  return ParseOptions({request.options().begin(), request.options().end()},
                      Refusals::kLeaveToNvrtc);
}

absl::StatusOr<v1::Reply> RunLocally(const v1::Request& request, const Lineup& lineup,
                                     const Plan& plan) {
  const ToolkitFiles& files = plan.toolkit->files;
  CUBIND_ASSIGN_OR_RETURN(const Nvrtc nvrtc, Nvrtc::Load(files.nvrtc, files.builtins));
  const auto start = std::chrono::steady_clock::now();
  const v1::JobResult result = CompileWithStdHeaders(nvrtc, plan.job.compile());
  const v1::Entry& entry = result.entry();
  if (result.fault() != v1::JobResult::FAULT_NONE) return Unavailable(Quoted(entry.log()));

  v1::Reply reply;
  reply.set_compile_micros((std::chrono::steady_clock::now() - start) /
                           std::chrono::microseconds(1));
  reply.set_cache(v1::CACHE_TIER_MISS);
  reply.set_toolkit(CudaVersionName(plan.toolkit->version));
  reply.mutable_choices()->Add(lineup.choices.begin(), lineup.choices.end());
  *reply.mutable_effective_options() = plan.job.compile().options();
  reply.set_log(entry.log());
  if (entry.failed()) {
    SetCompileError(reply);
  } else {
    CUBIND_RETURN_IF_ERROR(SetOutputs(request, lineup, entry, entry, Limits(), reply));
  }
  return reply;
}

}  // namespace

absl::StatusOr<v1::Reply> CompileLocally(v1::Request request) {
  CUBIND_ASSIGN_OR_RETURN(std::vector<Option> options, LocalOptions(request));
  const Toolkits toolkits = LocalToolkits();
  if (toolkits.empty()) {
    return Unavailable("no NVRTC was found; set CUDA_HOME, or pip install 'cubind[cu13]'");
  }
  CUBIND_ASSIGN_OR_RETURN(const Lineup lineup, ChooseLineup(request, options, toolkits, Limits()));
  if (lineup.format == v1::FORMAT_FATBIN || !request.link().empty()) {
    return Unavailable("only the daemon can link or pack a fatbin");
  }
  StartPathsAtWorkingDirectory(request, options);
  const Program program{.name = request.name(), .source = SourceOf(request), .real_paths = true};
  CUBIND_ASSIGN_OR_RETURN(const Plan plan,
                          PlanCompile(request, options, program, lineup.selections.front()));
  return RunLocally(request, lineup, plan);
}

}  // namespace cubind
