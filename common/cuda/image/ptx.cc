// Reads just enough PTX to find its version, target and kernels, and to notice a missing end.
#include <algorithm>

#include "common/cuda/image/formats.h"
#include "common/cuda/image/ptx_tokens.h"

namespace cubind {
namespace {

// The CUDA version that introduced a PTX version. Both are numbered as in arch.h. The driver goes
// by this, not by the toolkit. The two count in step, except that CUDA 12.6 brought no new PTX.
int CudaThatIntroduced(int ptx_version) {
  if (ptx_version < 7000) return 0;
  return ptx_version + 4000 + (ptx_version >= 8060 && ptx_version < 9000 ? 10 : 0);
}

absl::StatusOr<std::vector<KernelInfo>> ReadEntries(PtxTokens& tokens) {
  std::vector<KernelInfo> kernels;
  std::string_view declared;  // A kernel whose body, if it has one, is still to come.
  size_t depth = 0;
  for (std::string_view token = tokens.Next(); !token.empty(); token = tokens.Next()) {
    if (token == ".entry") {
      declared = tokens.Next();
      if (declared.empty()) return Damaged("PTX", "it ends inside a function");
    } else if (token == ".pragma") {
      while (!token.empty() && token != ";") token = tokens.Next();
    } else if (token == ";") {
      declared = {};
    } else if (token == "{") {
      if (!declared.empty()) kernels.push_back({.name = std::string(declared)});
      declared = {};
      ++depth;
    } else if (token == "}") {
      if (depth == 0) return Damaged("PTX", "its braces do not match");
      --depth;
    }
  }
  if (depth != 0 || !declared.empty()) return Damaged("PTX", "it ends inside a function");
  std::ranges::sort(kernels, {}, &KernelInfo::name);
  return kernels;
}

}  // namespace

int PtxVersionOf(int toolkit_version) {
  int ptx_version = toolkit_version - 4000;
  while (CudaThatIntroduced(ptx_version) > toolkit_version) ptx_version -= 10;
  return ptx_version;
}

bool IsPtx(std::string_view text) { return PtxTokens(text).Next() == ".version"; }

absl::StatusOr<Code> ReadPtx(std::string_view text) {
  text = text.substr(0, text.find('\0'));  // The driver stops there too.
  PtxTokens tokens(text);
  const bool has_version = tokens.Next() == ".version";
  const auto version = ParseCudaVersion(std::string(tokens.Next()));
  const bool has_target = tokens.Next() == ".target";
  const auto arch = ParseArch(std::string(tokens.Next()));
  if (!has_version || !version.ok() || !has_target || !arch.ok()) {
    return Damaged("PTX", "it does not start with a .version and a .target");
  }
  Code code{.arch = *arch,
            .toolkit_version = ToolkitNamedIn(text),
            .oldest_driver = CudaThatIntroduced(*version)};
  code.arch.ptx = true;
  CUBIND_ASSIGN_OR_RETURN(code.kernels, ReadEntries(tokens));
  return code;
}

}  // namespace cubind
