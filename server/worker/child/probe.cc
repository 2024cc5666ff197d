#include "server/worker/child/probe.h"

#include "absl/strings/match.h"
#include "common/base/text.h"
#include "server/worker/child/interposer.h"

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

v1::JobResult CompileProbe(const Nvrtc& nvrtc, const std::vector<std::string>& options) {
  v1::Job job;
  job.mutable_compile()->set_source(kProbeSource);
  job.mutable_compile()->set_program_name("probe/probe.cu");
  job.mutable_compile()->mutable_options()->Add(options.begin(), options.end());
  VirtualFiles files(job, [](const std::string& path) {
    v1::ServedFile file;
    if (path == "probe/one.h" || path == "probe/same.h") {
      file.set_content(kProbeHeader);
      file.mutable_lookup()->set_kind(v1::Lookup::KIND_FILE);
      file.mutable_lookup()->set_file_id("header");
      file.mutable_lookup()->set_size(file.content().size());
    }
    return file;
  });
  const Interposer interposer(files);
  return nvrtc.Compile(job.compile());
}

}  // namespace

v1::Hello Probe(const Nvrtc& nvrtc) {
  v1::Hello hello;
  hello.set_version(nvrtc.Version());
  for (const int arch : nvrtc.Archs()) hello.add_archs(arch);
  hello.set_knows_no_cache(nvrtc.KnowsOption("--no-cache"));
  hello.set_knows_random_seed(nvrtc.KnowsOption("-frandom-seed=0"));
  if (hello.archs().empty()) {
    hello.set_problem("it reports no archs");
    return hello;
  }
  std::vector<std::string> options = {absl::StrCat("-arch=sm_", *hello.archs().rbegin())};
  if (hello.knows_no_cache()) options.emplace_back("--no-cache");
  const v1::Entry entry = CompileProbe(nvrtc, options).entry();
  if (!absl::StrContains(entry.ptx(), "cubind_probe")) {
    hello.set_problem("a trial compile with tracked headers failed: " +
                      EscapeInvalidUtf8(entry.log()));
  }
  return hello;
}

}  // namespace cubind
