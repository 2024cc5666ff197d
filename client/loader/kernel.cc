#include <mutex>
#include <span>

#include "client/loader/context.h"
#include "cubind/loader.h"

namespace cubind {
namespace {

constexpr uint64_t kMaxGridX = (uint64_t{1} << 31) - 1;
constexpr uint64_t kMaxGridYZ = 65535;

std::string DimText(const Dim3& dim) {
  return std::to_string(dim.x) + "x" + std::to_string(dim.y) + "x" + std::to_string(dim.z);
}

// Says why the argument at `index` does not match the kernel's parameter. Empty if it matches.
std::string ArgumentFault(const Driver& driver, void* function, size_t index, size_t given) {
  if (driver.get_parameter == nullptr) return "";
  size_t offset = 0;
  size_t size = 0;
  const DriverResult result = driver.get_parameter(function, index, &offset, &size);
  if (result == kDriverInvalidValue) return "it has only " + std::to_string(index) + " parameters";
  if (result != 0 || size == given) return "";
  return "argument " + std::to_string(index + 1) + " has " + std::to_string(given) +
         " bytes, and the kernel's parameter has " + std::to_string(size) + "; cast it";
}

// The shared memory limit is set on the function, which threads share, so it is never lowered.
DriverResult AllowSharedMemory(const Driver& driver, void* function, unsigned bytes) {
  constexpr int kMaxDynamicShared = 8;
  if (bytes == 0) return 0;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  int allowed = 0;
  const DriverResult result = driver.get_function_attribute(&allowed, kMaxDynamicShared, function);
  if (result != 0 || bytes <= static_cast<unsigned>(allowed)) return result;
  return driver.set_function_attribute(function, kMaxDynamicShared, static_cast<int>(bytes));
}

}  // namespace

Expected<Dim3> FoldGrid(uint64_t x, uint64_t y) {
  const std::string grid =
      "a grid of " + std::to_string(x) + " by " + std::to_string(y) + " blocks";
  if (x == 0 || y == 0) {
    return Error{ErrorKind::kInvalidRequest, grid + " is empty; skip the launch"};
  }
  if (x > kMaxGridX || y > kMaxGridYZ * kMaxGridYZ) {
    return Error{ErrorKind::kLimitExceeded,
                 grid + " is more than 2147483647 by 65535 squared; give each block more work"};
  }
  const uint64_t layers = (y + kMaxGridYZ - 1) / kMaxGridYZ;
  return Dim3{static_cast<unsigned>(x), static_cast<unsigned>((y + layers - 1) / layers),
              static_cast<unsigned>(layers)};
}

std::optional<Error> Kernel::LaunchWith(const LaunchConfig& config, const Argument* arguments,
                                        size_t count) const {
  const Driver& driver = *image_->context.driver;
  const Dim3& grid = config.grid;
  const Dim3& block = config.block;
  if (grid.y > kMaxGridYZ || grid.z > kMaxGridYZ) {
    return Error{ErrorKind::kLimitExceeded, "cannot launch " + name_ + " on a grid of " +
                                                DimText(grid) +
                                                ": y and z stop at 65535; see cubind::FoldGrid"};
  }
  std::vector<const void*> values;
  values.reserve(count + 1);
  std::string fault;
  const DriverResult result = image_->context.Run([&] {
    for (const Argument& argument : std::span(arguments, count)) {
      fault = ArgumentFault(driver, function_, values.size(), argument.size);
      if (!fault.empty()) return kDriverInvalidValue;
      values.push_back(argument.value);
    }
    // The driver reads one value for each parameter. If the caller gave too few, the driver finds
    // this null instead of reading past the array.
    values.push_back(nullptr);
    if (const DriverResult refused = AllowSharedMemory(driver, function_, config.shared_bytes)) {
      return refused;
    }
    return driver.launch(function_, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                         config.shared_bytes, config.stream, values.data(), nullptr);
  });
  if (result == 0) return std::nullopt;
  if (!fault.empty()) {
    return Error{ErrorKind::kInvalidRequest, "cannot launch " + name_ + ": " + fault};
  }
  return driver.Failure(result, "launch " + name_ + " with " + std::to_string(count) +
                                    " arguments, a grid of " + DimText(grid) + ", blocks of " +
                                    DimText(block) + " and " + std::to_string(config.shared_bytes) +
                                    " bytes of dynamic shared memory");
}

}  // namespace cubind
