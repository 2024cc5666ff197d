// The libFuzzer program. CUBIND_FUZZ_TARGET names the target, whose seeds it writes to the folder
// CUBIND_FUZZ_CORPUS. With no target, it lists them.
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "common/base/files.h"
#include "common/base/process.h"
#include "tests/fuzz/targets.h"

namespace {

cubind::fuzz::Target ChosenTarget() {
  const std::string wanted = cubind::GetEnv("CUBIND_FUZZ_TARGET");
  for (const cubind::fuzz::Target& target : cubind::fuzz::Targets()) {
    if (wanted.empty()) std::cout << target.name << '\n';
    if (target.name == wanted) return target;
  }
  std::exit(wanted.empty() ? 0 : 2);
}

bool (*chosen)(absl::string_view);

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const cubind::fuzz::Target target = ChosenTarget();
  chosen = target.run;
  const std::string corpus = cubind::GetEnv("CUBIND_FUZZ_CORPUS");
  for (size_t i = 0; i < target.seeds.size() && !corpus.empty(); ++i) {
    if (!cubind::WriteFileAtomically(absl::StrCat(corpus, "/seed", i), target.seeds[i]).ok())
      std::exit(2);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
