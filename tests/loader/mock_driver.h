// A libcuda that runs nothing. A test sets what it answers and reads what it was given.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace cubind {

struct MockDriver {
  // Device 0 is an sm_90 and device 1 an sm_120. Each has one context.
  static void* ContextOf(int device);

  int init_result = 0;
  int load_result = 0;
  int launch_result = 0;
  std::string load_log;
  // Every module has one kernel, which takes a float and a pointer.
  std::string kernel = "scale";

  // The last is current.
  std::vector<void*> contexts;
  int loads = 0;
  int live_modules = 0;
  int live_buffers = 0;
  // The last image, up to its first NUL.
  std::string loaded_text;
  void* launch_context = nullptr;
  float launched_float = 0;
  // As JSON, which MockLastLaunch gives to tests in other languages.
  std::string last_launch = "null";
  int dynamic_shared_limit = 48 << 10;
};

MockDriver& Mock();

}  // namespace cubind
