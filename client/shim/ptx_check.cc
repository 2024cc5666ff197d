#include "client/shim/ptx_check.h"

#include <charconv>

#include "client/shim/library.h"

namespace cubind::shim {
namespace {

// What follows the first `label`, up to a comma, a space or the end of the line.
std::string WordAfter(std::string_view ptx, std::string_view label) {
  const size_t at = ptx.find(label);
  if (at == std::string_view::npos) return "";
  ptx.remove_prefix(at + label.size());
  return std::string(ptx.substr(0, ptx.find_first_of(", \n")));
}

// The number that `text` starts with, or 0.
int LeadingNumber(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The compute capability, times ten, of the calling thread's GPU or else the first. 0 if unknown.
int GpuOfThisThread(const Library& driver) {
  constexpr int kCapabilityMajor = 75;
  constexpr int kCapabilityMinor = 76;
  int device = 0;
  int major = 0;
  int minor = 0;
  if (driver.Call("cuCtxGetDevice", &device) != 0) driver.Call("cuDeviceGet", &device, 0);
  driver.Call("cuDeviceGetAttribute", &major, kCapabilityMajor, device);
  driver.Call("cuDeviceGetAttribute", &minor, kCapabilityMinor, device);
  return 10 * major + minor;
}

// Whether the driver links an empty kernel of this PTX version. Comparing CUDA releases is not
// enough, since not every release raises the PTX version. False if the thread has no context.
bool DriverProvesToAccept(const Library& driver, const std::string& version,
                          const std::string& target) {
  constexpr int kInputPtx = 1;
  const std::string probe = ".version " + version + "\n.target sm_" + target +
                            "\n.address_size 64\n.visible .entry probe() { ret; }\n";
  int* const no_options = nullptr;
  void** const no_values = nullptr;
  void* link = nullptr;
  if (driver.Call("cuLinkCreate_v2", 0U, no_options, no_values, &link) != 0) return false;
  void* image = nullptr;
  size_t size = 0;
  const bool accepted =
      driver.Call("cuLinkAddData_v2", link, kInputPtx, static_cast<const void*>(probe.c_str()),
                  probe.size() + 1, "probe", 0U, no_options, no_values) == 0 &&
      driver.Call("cuLinkComplete", link, &image, &size) == 0;
  driver.Call("cuLinkDestroy", link);
  return accepted;
}

}  // namespace

std::string ArchToRescue(std::string_view ptx) {
  const Library driver("libcuda.so.1");
  const std::string release = WordAfter(ptx, "// Cuda compilation tools, release ");
  const std::string target = WordAfter(ptx, "\n.target sm_");
  const int made_by =
      1000 * LeadingNumber(release) + 10 * LeadingNumber(release.substr(release.find('.') + 1));
  int driver_version = 0;
  if (target.empty() || driver.Call("cuDriverGetVersion", &driver_version) != 0 ||
      made_by <= driver_version) {
    return "";
  }
  // PTX for a later GPU is refused by any driver.
  const int gpu = GpuOfThisThread(driver);
  if (LeadingNumber(target) > gpu ||
      DriverProvesToAccept(driver, WordAfter(ptx, "\n.version "), target)) {
    return "";
  }
  const bool tied_to_gpu = target.back() == 'a' || target.back() == 'f';
  return "sm_" + (tied_to_gpu ? target : std::to_string(gpu));
}

std::string WithDriversVersion(std::string_view ptx) {
  constexpr int kCuda12 = 80;
  const Library driver("libcuda.so.1");
  const std::string own = WordAfter(ptx, "\n.version ");
  const int own_tenths = 10 * LeadingNumber(own) + LeadingNumber(own.substr(own.find('.') + 1));
  for (int tenths = own_tenths - 1; tenths >= kCuda12; --tenths) {
    const std::string version = std::to_string(tenths / 10) + "." + std::to_string(tenths % 10);
    if (DriverProvesToAccept(driver, version, WordAfter(ptx, "\n.target sm_"))) {
      const std::string line = "\n.version " + own;
      return std::string(ptx).replace(ptx.find(line), line.size(), "\n.version " + version);
    }
  }
  return "";
}

}  // namespace cubind::shim
