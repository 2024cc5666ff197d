// The C API's functions for loading modules and launching kernels.
#include <vector>

#include "client/c_api/boundary.h"
#include "client/loader/context.h"
#include "cubind/loader.h"

// NOLINTBEGIN(readability-identifier-naming): the names are C's.
struct cubind_module {
  cubind::Module value;
  cubind::Context context;
};
struct cubind_kernel {
  cubind::Kernel value;
  cubind::Context context;
};
// NOLINTEND(readability-identifier-naming)

namespace cubind {
namespace {

// The primary context is retained for the life of the process, as the CUDA runtime does.
Expected<Context> PrimaryContextOf(int ordinal) {
  const Expected<const Driver*> opened = Driver::Get();
  if (!opened) return opened.error();
  Context context{*opened, nullptr};
  int device = 0;
  DriverResult result = context.driver->get_device(&device, ordinal);
  if (result == 0) result = context.driver->retain_primary_context(&context.handle, device);
  if (result != 0) return context.driver->Failure(result, "open GPU " + std::to_string(ordinal));
  return context;
}

MaybeError LoadOnDevice(const void* image, size_t size, int device, cubind_module*& module) {
  const Expected<Context> context = PrimaryContextOf(device);
  if (!context) return context.error();
  MaybeError error;
  const DriverResult result = context->Run([&] {
    const Expected<Module> loaded = Module::Load(image, size);
    if (loaded) {
      module = new cubind_module{*loaded, *context};
    } else {
      error = loaded.error();
    }
    return 0;
  });
  return result == 0 ? error : context->driver->Failure(result, "use the GPU's context");
}

MaybeError FindCurrentDevice(int& device) {
  const Expected<const Driver*> driver = Driver::Get();
  if (!driver) return driver.error();
  void* context = nullptr;
  device = 0;
  DriverResult result = (*driver)->get_context(&context);
  if (result == 0 && context != nullptr) result = (*driver)->get_context_device(&device);
  return result == 0 ? MaybeError() : (*driver)->Failure(result, "identify the GPU");
}

}  // namespace
}  // namespace cubind

cubind_error* cubind_current_device(int* device) {
  return cubind::Guarded([&] { return cubind::FindCurrentDevice(*device); }, device);
}

cubind_error* cubind_module_load(const void* image, size_t size, int device,
                                 cubind_module** module) {
  const auto load = [&] { return cubind::LoadOnDevice(image, size, device, *module); };
  return cubind::GuardedCreate(module, load, image);
}

void cubind_module_free(cubind_module* module) { delete module; }

cubind_error* cubind_kernel_create(const cubind_module* module, const char* name,
                                   cubind_kernel** kernel) {
  const auto create = [&]() -> cubind::MaybeError {
    const cubind::Expected<cubind::Kernel> found = module->value.GetKernel(name);
    if (!found) return found.error();
    *kernel = new cubind_kernel{*found, module->context};
    return std::nullopt;
  };
  return cubind::GuardedCreate(kernel, create, module, name);
}

int64_t cubind_kernel_parameter_size(const cubind_kernel* kernel, size_t index) {
  if (kernel == nullptr || kernel->context.driver->get_parameter == nullptr) return -1;
  size_t offset = 0;
  size_t size = 0;
  const cubind::DriverResult result = kernel->context.Run([&] {
    return kernel->context.driver->get_parameter(kernel->value.handle(), index, &offset, &size);
  });
  if (result == cubind::kDriverInvalidValue) return 0;
  return result == 0 ? static_cast<int64_t>(size) : -1;
}

cubind_error* cubind_kernel_launch(const cubind_kernel* kernel, const uint32_t shape[6],
                                   uint32_t shared_bytes, void* stream, const void* arguments,
                                   const size_t* sizes, size_t count) {
  const auto launch = [&] {
    std::vector<cubind::Kernel::Argument> list(count);
    const char* next = static_cast<const char*>(arguments);
    for (size_t i = 0; i < count; next += sizes[i++]) list[i] = {next, sizes[i]};
    const cubind::LaunchConfig config{
        {shape[0], shape[1], shape[2]}, {shape[3], shape[4], shape[5]}, shared_bytes, stream};
    return kernel->value.LaunchWith(config, list.data(), count);
  };
  return count == 0 ? cubind::Guarded(launch, kernel, shape)
                    : cubind::Guarded(launch, kernel, shape, arguments, sizes);
}

void cubind_kernel_free(cubind_kernel* kernel) { delete kernel; }
