#pragma once

#include <string>

#include "cubind/request.h"

namespace cubind::shim {

// What a program has asked of one NVRTC.
struct Job {
  // The path of that libnvrtc.
  std::string library;
  Request request;
};

}  // namespace cubind::shim
