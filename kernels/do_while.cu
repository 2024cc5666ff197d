// A do-while loop in a CUDA graph. Make the while node's handle with a default value of 1, so that
// the body runs once, and end the body with `set_condition`. Link with cudadevrt.
#pragma nv_diag_suppress 1105  // NVIDIA's header includes an internal one, which warns of that.
#include <cuda_device_runtime_api.h>

// A graph fixes its kernels' arguments. `flag` points at a slot that holds the flag's address, so
// the flag can move without the graph being built again. Launch one thread.
extern "C" __global__ void set_condition(cudaGraphConditionalHandle handle,
                                         const bool* const* flag) {
  cudaGraphSetConditional(handle, **flag ? 1U : 0U);
}

// A body whose length the host cannot know: one step of the Collatz sequence, until it reaches 1.
extern "C" __global__ void collatz_step(unsigned long long* value, unsigned long long* steps,
                                        bool* const* flag) {
  *value = *value % 2 == 0 ? *value / 2 : 3 * *value + 1;
  ++*steps;
  **flag = *value != 1;
}
