#include "server/compile/tools.h"

#include <set>

#include "common/base/text.h"
#include "common/cuda/toolkit_digest.h"

namespace cubind {
namespace {

int MajorOf(int version) { return version / 1000; }

// NVIDIA's wheels for CUDA 12 have a suffix, and later ones have none.
std::string WheelName(absl::string_view name, int version) {
  return absl::StrCat("nvidia-", name, MajorOf(version) == 12 ? "-cu12" : "");
}

// A linker takes code from its own major version, and from no later toolkit.
ToolkitPtr LinkerFor(const ToolkitPtr& compiler, const Toolkits& toolkits) {
  if (!compiler->files.nvjitlink.empty()) return compiler;
  for (const ToolkitPtr& other : toolkits) {
    if (!other->files.nvjitlink.empty() && other->version >= compiler->version &&
        MajorOf(other->version) == MajorOf(compiler->version)) {
      return other;
    }
  }
  return nullptr;
}

absl::Status LoadLibraryInput(const Toolkit& compiler, const Toolkit& linker,
                              v1::LinkInput& input) {
  if (input.library() != "cudadevrt") {
    return InvalidRequest("unknown device library ", Quoted(input.library()),
                          "; the only one is cudadevrt");
  }
  const std::string& path =
      compiler.files.cudadevrt.empty() ? linker.files.cudadevrt : compiler.files.cudadevrt;
  if (path.empty()) {
    return InvalidRequest("toolkit ", CudaVersionName(compiler.version), " has no libcudadevrt.a; ",
                          "install the wheel ", WheelName("cuda-runtime", compiler.version),
                          " beside it");
  }
  input.set_name("libcudadevrt.a");
  CUBIND_ASSIGN_OR_RETURN(*input.mutable_object(), ReadFile(path));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> Tools::PlanLink(const Selection& selection, const std::vector<Option>& options,
                                     std::vector<v1::LinkInput> inputs, const Toolkits& toolkits) {
  const Toolkit& compiler = *selection.toolkit;
  // Nothing is known of what nvJitLink leaves behind in a process.
  Plan plan{.toolkit = LinkerFor(selection.toolkit, toolkits), .taints = true};
  if (plan.toolkit == nullptr) {
    return InvalidRequest("linking needs nvJitLink, and toolkit ",
                          CudaVersionName(compiler.version), " has none; install the wheel ",
                          WheelName("nvjitlink", compiler.version), " beside it");
  }
  CUBIND_ASSIGN_OR_RETURN(plan.tool, DigestOfTool(plan.toolkit->files.nvjitlink));
  v1::LinkJob& job = *plan.job.mutable_link();
  job.add_options("-arch=" + selection.arch.Name());
  if (FindOption(options, OptionRole::kLineInfo) != nullptr) job.add_options("-lineinfo");
  if (FindOption(options, OptionRole::kDebug) != nullptr) job.add_options("-g");
  if (const Option* registers = FindOption(options, OptionRole::kMaxRegisters)) {
    job.add_options("-maxrregcount=" + registers->value);
  }
  std::set<std::string> libraries;
  for (v1::LinkInput& input : inputs) {
    // A few bytes of a request must not cost a library's size thousands of times.
    if (input.has_library() && !libraries.insert(input.library()).second) continue;
    if (input.has_library())
      CUBIND_RETURN_IF_ERROR(LoadLibraryInput(compiler, *plan.toolkit, input));
    *job.add_inputs() = std::move(input);
  }
  return plan;
}

absl::StatusOr<Plan> Tools::PlanPack(std::vector<v1::PackJob::Part> parts, int newest,
                                     const Toolkits& toolkits) {
  Plan plan;
  for (const ToolkitPtr& toolkit : toolkits) {
    if (!toolkit->files.packer.empty() &&
        (plan.toolkit == nullptr || toolkit->version > plan.toolkit->version)) {
      plan.toolkit = toolkit;
    }
  }
  if (plan.toolkit == nullptr) {
    return InvalidRequest("a fatbin needs nvFatbin, and no toolkit has it; install the wheel ",
                          WheelName("nvfatbin", newest), " beside NVRTC");
  }
  CUBIND_ASSIGN_OR_RETURN(plan.tool, DigestOfTool(plan.toolkit->files.packer));
  v1::PackJob& job = *plan.job.mutable_pack();
  // The packer's default compression may be one that an older driver cannot undo.
  job.add_options("-64");
  job.add_options("-compress=false");
  for (v1::PackJob::Part& part : parts) *job.add_parts() = std::move(part);
  return plan;
}

absl::StatusOr<Digest> Tools::DigestOfTool(const std::string& path) {
  const FileStamp stamp = FileStamp::Of(path).value_or(FileStamp{});
  MutexLock lock(mutex_);
  const auto known = digests_.find(path);
  if (known != digests_.end() && known->second.first == stamp) return known->second.second;
  CUBIND_ASSIGN_OR_RETURN(const Digest digest, DigestOfFile(path));
  if (stamp.Settled()) digests_[path] = {stamp, digest};
  return digest;
}

}  // namespace cubind
