#pragma once

namespace cubind {

// Changes this process's PYTHONPATH, so that each Python that it starts keeps Triton's kernels in
// the daemon. If that is impossible, it prints a note, and Triton runs as it does without cubind.
void AddTritonHook();

}  // namespace cubind
