// The part of the CUDA Driver API that the loader uses, declared here so that building needs no
// toolkit. The driver keeps these numbers and signatures for ever.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "cubind/error.h"

namespace cubind {

// CUresult.
using DriverResult = int;

struct Driver {
  // Opens libcuda.so.1, which stays loaded, and initialises it.
  static Expected<const Driver*> Get();

  // The error for `result`, which is not zero. `action` completes "cannot ...".
  Error Failure(DriverResult result, const std::string& action) const;

  DriverResult (*init)(unsigned flags);
  DriverResult (*get_error_name)(DriverResult result, const char** name);
  DriverResult (*get_version)(int* version);
  DriverResult (*get_device)(int* device, int ordinal);
  DriverResult (*get_device_name)(char* name, int size, int device);
  DriverResult (*get_device_attribute)(int* value, int attribute, int device);
  DriverResult (*get_context)(void** context);
  DriverResult (*get_context_device)(int* device);
};

}  // namespace cubind
