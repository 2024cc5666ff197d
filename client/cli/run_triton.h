#pragma once

#include <string>

namespace cubind {

// Sets this process's environment so that each Python that it starts sends Triton's kernels through
// the daemon. With `fresh_caches`, Triton and Inductor get empty caches inside `run_folder`.
void SetUpTriton(const std::string& run_folder, bool fresh_caches);

}  // namespace cubind
