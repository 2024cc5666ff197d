#include "engines/nvrtc/worker/probe.h"

#include "absl/strings/match.h"
#include "common/base/text.h"
#include "common/plan/plan.h"
#include "engines/nvrtc/worker/interposer.h"

namespace cubind {
namespace {

// Two names for one virtual header, which only a working stat keeps from being read twice; and a
// real file, which the compiler must not see.
constexpr char kProbeSource[] = R"(
#include "one.h"
#include "same.h"
#if __has_include("/proc/self/exe")
#error the real file system is visible
#endif
)";
constexpr char kProbeHeader[] = "#pragma once\nextern \"C\" __global__ void cubind_probe() {}\n";

internal::JobResult CompileProbe(const Nvrtc& nvrtc, const std::vector<std::string>& options) {
  internal::ToWorker job;
  *job.mutable_job()->add_inputs() = NamedInput("probe/probe.cu", kProbeSource);
  job.mutable_job()->mutable_arguments()->Add(options.begin(), options.end());
  VirtualFiles files(job, [](const std::string& path) {
    internal::ServedFile file;
    if (path == "probe/one.h" || path == "probe/same.h") {
      file.set_content(kProbeHeader);
      file.mutable_lookup()->set_kind(v1::Lookup::KIND_FILE);
      file.mutable_lookup()->set_file_id("header");
      file.mutable_lookup()->set_size(file.content().size());
    }
    return file;
  });
  const Interposer interposer(files);
  return nvrtc.Compile(job.job());
}

}  // namespace

internal::Hello ProbeNvrtc(const Nvrtc& nvrtc) {
  internal::Hello hello = nvrtc.Describe();
  if (hello.archs().empty()) {
    hello.set_problem("it reports no archs");
    return hello;
  }
  std::vector<std::string> options = {absl::StrCat("-arch=sm_", *hello.archs().rbegin())};
  options.insert(options.end(), hello.features().begin(), hello.features().end());
  const v1::Entry entry = CompileProbe(nvrtc, options).entry();
  if (!absl::StrContains(entry.ptx(), "cubind_probe")) {
    hello.set_problem("a trial compile with tracked headers failed: " +
                      EscapeInvalidUtf8(entry.log()));
  }
  return hello;
}

}  // namespace cubind
