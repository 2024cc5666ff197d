#include "client/loader/driver.h"

#include <dlfcn.h>

#include <type_traits>

namespace cubind {
namespace {

Expected<Driver> OpenDriver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string cause = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
    return Error{ErrorKind::kUnavailable, "there is no NVIDIA driver (" + cause +
                                              "); install one, or give the container a GPU"};
  }
  Driver driver{};
  std::string missing;
  const auto bind = [&](auto& function, const char* name) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library, name));
    if (function == nullptr) missing = name;
  };
  bind(driver.init, "cuInit");
  bind(driver.get_error_name, "cuGetErrorName");
  bind(driver.get_version, "cuDriverGetVersion");
  bind(driver.get_device, "cuDeviceGet");
  bind(driver.get_device_name, "cuDeviceGetName");
  bind(driver.get_device_attribute, "cuDeviceGetAttribute");
  bind(driver.get_context, "cuCtxGetCurrent");
  bind(driver.get_context_device, "cuCtxGetDevice");
  if (!missing.empty()) {
    return Error{ErrorKind::kUnavailable,
                 "libcuda.so.1 has no " + missing + "; install NVIDIA's driver, 525 or newer"};
  }
  return driver;
}

}  // namespace

Expected<const Driver*> Driver::Get() {
  static const auto& driver = *new Expected<Driver>(OpenDriver());
  if (!driver) return driver.error();
  // Asked every time, because the answer changes in a forked child.
  if (const DriverResult result = driver->init(0)) {
    Error error = driver->Failure(result, "start the NVIDIA driver");
    error.kind = ErrorKind::kUnavailable;
    return error;
  }
  return &*driver;
}

}  // namespace cubind
