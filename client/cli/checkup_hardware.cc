#include <algorithm>
#include <array>

#include "client/cli/checkup.h"
#include "client/cli/report.h"
#include "client/loader/driver.h"
#include "common/cuda/arch.h"

namespace cubind {

Hardware CheckHardware(std::vector<Finding>& findings) {
  constexpr int kMajorAttribute = 75;
  constexpr int kMinorAttribute = 76;
  constexpr int kMostGpus = 1024;
  Hardware hardware;
  const Expected<const Driver*> opened = Driver::Get();
  if (!opened) {
    findings.push_back({"driver", Finding::Level::kWarning, opened.error().message,
                        "compiling needs no GPU if you name the arch, as in --arch sm_90; to load "
                        "images, check that nvidia-smi works here"});
    return hardware;
  }
  const Driver& driver = **opened;
  driver.get_version(&hardware.driver_version);

  int count = 0;
  for (int device = 0; count < kMostGpus && driver.get_device(&device, count) == 0; ++count) {
    int major = 0;
    int minor = 0;
    std::array<char, 256> name{};
    driver.get_device_attribute(&major, kMajorAttribute, device);
    driver.get_device_attribute(&minor, kMinorAttribute, device);
    driver.get_device_name(name.data(), name.size() - 1, device);
    const auto same = [&](const v1::Target& seen) { return seen.gpu().name() == name.data(); };
    if (std::ranges::any_of(hardware.gpus, same)) continue;
    v1::Target& target = hardware.gpus.emplace_back();
    target.set_driver_version(hardware.driver_version);
    target.mutable_gpu()->set_compute_capability(10 * major + minor);
    target.mutable_gpu()->set_name(name.data());
  }
  findings.push_back({.check = "driver",
                      .detail = absl::StrCat("CUDA ", CudaVersionName(hardware.driver_version),
                                             ", with ", Counted(count, "GPU"))});
  return hardware;
}

}  // namespace cubind
