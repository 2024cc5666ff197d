#include "client/cli/run_triton.h"

#include <cstdlib>

#include "absl/strings/match.h"
#include "client/cli/report.h"
#include "common/base/process.h"
#include "common/base/text.h"

namespace cubind {

void AddTritonHook() {
  // The folder holds client/triton's files. TRITON_CACHE_MANAGER is not used, because Triton fails
  // in a Python that inherits that variable and cannot import the module that it names.
  const std::string expected = InstallFolder() + "/../lib/cubind/triton-hook";
  const std::string folder = RealPath(expected);
  if (folder.empty() || absl::StrContains(folder, ':')) {
    PrintNote(absl::StrCat("Triton's kernels will not be cached, because ", Quoted(expected),
                           folder.empty() ? " is missing" : " has a colon in its path"));
    return;
  }
  const std::string others = GetEnv("PYTHONPATH");
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  setenv("PYTHONPATH", (others.empty() ? folder : absl::StrCat(folder, ":", others)).c_str(), 1);
}

}  // namespace cubind
