// The part of the CUDA Driver API that the loader uses, declared here so that building needs no
// toolkit. These constants and signatures are part of the driver's stable ABI.
#pragma once

#include <cstddef>
#include <string>

#include "cubind/error.h"
#include "cubind/request.h"

namespace cubind {

// CUresult.
using DriverResult = int;
inline constexpr DriverResult kDriverInvalidValue = 1;
inline constexpr DriverResult kDriverNotFound = 500;

struct Driver {
  // Opens libcuda.so.1, which stays loaded, and initialises it.
  static Expected<const Driver*> Get();

  // The error for `result`, which is not zero. `action` completes "cannot ...".
  Error Failure(DriverResult result, const std::string& action) const;
  // Fills in the GPU and the driver version of `target`.
  DriverResult Describe(int device, Target& target) const;

  DriverResult (*init)(unsigned flags);
  DriverResult (*get_error_name)(DriverResult result, const char** name);
  DriverResult (*get_version)(int* version);
  DriverResult (*get_device)(int* device, int ordinal);
  DriverResult (*get_device_name)(char* name, int size, int device);
  DriverResult (*get_device_attribute)(int* value, int attribute, int device);
  DriverResult (*get_context)(void** context);
  DriverResult (*get_context_device)(int* device);
  DriverResult (*retain_primary_context)(void** context, int device);
  DriverResult (*set_context)(void* context);
  DriverResult (*push_context)(void* context);
  DriverResult (*pop_context)(void** context);
  DriverResult (*synchronize)();
  DriverResult (*load_module)(void** module, const void* image, unsigned count, int* options,
                              void** values);
  DriverResult (*unload_module)(void* module);
  DriverResult (*get_function)(void** function, void* module, const char* name);
  DriverResult (*get_function_attribute)(int* value, int attribute, void* function);
  DriverResult (*set_function_attribute)(void* function, int attribute, int value);
  // Null before CUDA 12.4.
  DriverResult (*get_parameter)(void* function, size_t index, size_t* offset, size_t* size);
  DriverResult (*launch)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, void* stream, const void** arguments, void** extra);
  // CUdeviceptr is declared as a pointer here, which the ABI passes in the same way.
  DriverResult (*allocate)(void** memory, size_t bytes);
  DriverResult (*free)(void* memory);
  DriverResult (*copy_to_device)(void* to, const void* from, size_t bytes);
  DriverResult (*copy_to_host)(void* to, const void* from, size_t bytes);
};

}  // namespace cubind
