#include "common/plan/install_hint.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace cubind {
namespace {

struct HeaderWheel {
  // How the headers' names start, separated by spaces.
  const char* prefixes;
  const char* cuda12;
  const char* cuda13;
};

constexpr HeaderWheel kHeaderWheels[] = {
    {"cub/ thrust/ cuda/ nv/", "nvidia-cuda-cccl-cu12", "nvidia-cuda-cccl"},
    {"crt/", "nvidia-cuda-nvcc-cu12", "nvidia-cuda-crt"},
    {"cuda_fp cuda_bf16. cuda_runtime cuda_device_runtime_api.h cuda_pipeline cuda_awbarrier "
     "cooperative_groups cuComplex.h math_constants.h mma.h vector_types.h vector_functions.h",
     "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime"},
};

// NVRTC words it in two ways, depending on whether there is any include folder.
absl::string_view MissingHeaderIn(absl::string_view log) {
  constexpr absl::string_view kMissing = " open source file \"";
  const size_t start = log.find(kMissing);
  if (start == absl::string_view::npos) return "";
  log.remove_prefix(start + kMissing.size());
  return log.substr(0, log.find('"'));
}

}  // namespace

std::string MissingHeaderHint(absl::string_view log, absl::string_view toolkit) {
  const absl::string_view header = MissingHeaderIn(log);
  for (const HeaderWheel& wheel : kHeaderWheels) {
    for (const absl::string_view prefix : absl::StrSplit(wheel.prefixes, ' ')) {
      if (!absl::StartsWith(header, prefix)) continue;
      return absl::StrCat("; the header ", Quoted(header), " is part of CUDA: pip install ",
                          absl::StartsWith(toolkit, "12") ? wheel.cuda12 : wheel.cuda13,
                          " beside NVRTC, then restart the daemon (cubin stop)");
    }
  }
  return "";
}

std::string WheelName(absl::string_view part, int cuda_version) {
  return absl::StrCat("nvidia-", part, cuda_version / 1000 == 12 ? "-cu12" : "");
}

}  // namespace cubind
