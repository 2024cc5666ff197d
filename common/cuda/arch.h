// GPU architectures and CUDA versions, and NVIDIA's rules for what loads where.
#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"

namespace cubind {

struct Arch {
  // The compute capability times ten: 90 for 9.0, 121 for 12.1.
  int number = 0;
  // 'a' for code tied to exactly this GPU, 'f' for code tied to its family, else '\0'.
  char variant = '\0';
  // PTX (`compute_90`) rather than SASS (`sm_90`).
  bool ptx = false;

  int major() const { return number / 10; }
  // `sm_90a` or `compute_90`.
  std::string Name() const;
  // `90a`.
  std::string BareName() const;

  // Whether a GPU of compute capability `gpu` (times ten) can run this code. For PTX the driver
  // must also be as new as the toolkit. Without `driver_version`, the answer holds for any driver.
  bool RunsOn(int gpu, int driver_version = 0) const;

  friend bool operator==(const Arch&, const Arch&) = default;
};

// Takes `sm_90`, `SM_90`, `90`, `9.0`, `9.0a`, `sm_100f` and `compute_90`.
absl::StatusOr<Arch> ParseArch(absl::string_view text);

// Takes archs separated by commas, semicolons or spaces, and drops repeats. `9.0+PTX` gives both
// sm_90 and compute_90. `native` gives `native_gpu`, and is an error if that is 0.
absl::StatusOr<std::vector<Arch>> ParseArchList(absl::string_view text, int native_gpu = 0);

// CUDA versions are numbered as cuDriverGetVersion does: 13000 for `13.0`, 12090 for `12.9`.
absl::StatusOr<int> ParseCudaVersion(absl::string_view text);
std::string CudaVersionName(int version);

// The plain archs that a compiler's help text names as `sm_90`, rising.
std::vector<int> ArchsNamedIn(absl::string_view text);

// A driver loads SASS from any toolkit of its own major version or an older one, but PTX only from
// a toolkit no newer than itself.
bool DriverLoads(int driver_version, int toolkit_version, bool ptx);

}  // namespace cubind
