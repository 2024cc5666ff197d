#include "client/loader/driver.h"
#include "cubind/loader.h"

namespace cubind {

Expected<Target> CurrentTarget() {
  constexpr int kCapabilityMajor = 75;
  constexpr int kCapabilityMinor = 76;
  const Expected<const Driver*> opened = Driver::Get();
  if (!opened) return opened.error();
  const Driver& driver = **opened;

  Target target;
  void* context = nullptr;
  int device = 0;
  int major = 0;
  int minor = 0;
  char name[256] = {};
  DriverResult result = driver.get_context(&context);
  if (result == 0) {
    result =
        context != nullptr ? driver.get_context_device(&device) : driver.get_device(&device, 0);
  }
  if (result == 0) result = driver.get_device_attribute(&major, kCapabilityMajor, device);
  if (result == 0) result = driver.get_device_attribute(&minor, kCapabilityMinor, device);
  if (result == 0) result = driver.get_device_name(name, sizeof name - 1, device);
  if (result == 0) result = driver.get_version(&target.driver_version);
  if (result != 0) return driver.Failure(result, "identify the GPU");
  target.gpu = 10 * major + minor;
  target.gpu_name = name;
  return target;
}

}  // namespace cubind
