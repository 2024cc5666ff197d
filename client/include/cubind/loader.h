// Loads images and launches kernels through the CUDA Driver API. The driver is opened on first
// use, so a program that links this needs neither CUDA's headers nor a GPU to start.
#ifndef CUBIND_LOADER_H_
#define CUBIND_LOADER_H_

#include "cubind/error.h"
#include "cubind/export.h"
#include "cubind/request.h"

namespace cubind {

// The GPU of the calling thread's context, or else the first GPU, and its driver. It creates no
// context. kUnavailable if there is no driver or no GPU.
CUBIND_EXPORT Expected<Target> CurrentTarget();

}  // namespace cubind

#endif  // CUBIND_LOADER_H_
