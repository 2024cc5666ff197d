#include "tests/loader/mock_driver.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

namespace cubind {

void* MockDriver::ContextOf(int device) {
  static int devices[] = {0, 1};
  return &devices[device];
}

MockDriver& Mock() {
  static MockDriver mock;
  return mock;
}

namespace {

template <typename T, typename Value>
int Answer(T* out, Value value) {
  *out = value;
  return 0;
}

void* TopContext() { return Mock().contexts.empty() ? nullptr : Mock().contexts.back(); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names.
extern "C" {

int cuInit(unsigned) { return Mock().init_result; }
int cuGetErrorName(int, const char** name) { return Answer(name, "MOCK_ERROR"); }
int cuDriverGetVersion(int* version) { return Answer(version, 13000); }
int cuDeviceGet(int* device, int ordinal) { return Answer(device, ordinal); }
int cuDeviceGetName(char* name, int size, int device) {
  return std::snprintf(name, size, "Mock %d", device) < 0 ? 1 : 0;
}
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return Answer(value, attribute == 75 ? 9 + 3 * device : 0);
}

int cuCtxGetCurrent(void** context) { return Answer(context, TopContext()); }
int cuCtxGetDevice(int* device) {
  return Answer(device, TopContext() == MockDriver::ContextOf(1) ? 1 : 0);
}
int cuDevicePrimaryCtxRetain(void** context, int device) {
  return Answer(context, MockDriver::ContextOf(device));
}
int cuCtxSetCurrent(void* context) { return Answer(&Mock().contexts, std::vector{context}); }
int cuCtxPushCurrent_v2(void* context) {
  Mock().contexts.push_back(context);
  return 0;
}
int cuCtxPopCurrent_v2(void** context) {
  *context = TopContext();
  Mock().contexts.pop_back();
  return 0;
}
int cuCtxSynchronize() { return Mock().launch_result; }

int cuModuleLoadDataEx(void** module, const char* image, unsigned, int*, void** values) {
  ++Mock().loads;
  Mock().loaded_text = image;
  std::memcpy(values[0], Mock().load_log.c_str(), Mock().load_log.size() + 1);
  if (Mock().load_result != 0) return Mock().load_result;
  ++Mock().live_modules;
  return Answer(module, &Mock());
}
int cuModuleUnload(void*) { return Answer(&Mock().live_modules, Mock().live_modules - 1); }
int cuModuleGetFunction(void** function, void* module, const char* name) {
  return name == Mock().kernel ? Answer(function, module) : 500;
}
int cuFuncGetAttribute(int* value, int, void*) {
  return Answer(value, Mock().dynamic_shared_limit);
}
int cuFuncSetAttribute(void*, int, int value) {
  return Answer(&Mock().dynamic_shared_limit, value);
}
int cuFuncGetParamInfo(void*, size_t index, size_t*, size_t* size) {
  return index < 2 ? Answer(size, index == 0 ? sizeof(float) : sizeof(void*)) : 1;
}
const char* MockLastLaunch() { return Mock().last_launch.c_str(); }
int cuLaunchKernel(void*, unsigned grid_x, unsigned grid_y, unsigned, unsigned block_x, unsigned,
                   unsigned, unsigned, void* stream, void** arguments, void**) {
  Mock().launch_context = TopContext();
  Mock().launched_float = *static_cast<float*>(arguments[0]);
  std::ostringstream json;
  json << R"({"gpu": )" << (TopContext() == MockDriver::ContextOf(1)) << R"(, "stream": )"
       << reinterpret_cast<uintptr_t>(stream) << R"(, "shape": [)" << grid_x << ", " << grid_y
       << ", " << block_x << R"(], "arguments": [)" << Mock().launched_float << ", "
       << *static_cast<uintptr_t*>(arguments[1]) << "]}";
  Mock().last_launch = json.str();
  return Mock().launch_result;
}

int cuMemAlloc_v2(void** memory, size_t bytes) {
  if (bytes > 1024) return 2;
  ++Mock().live_buffers;
  return Answer(memory, std::malloc(bytes));
}
int cuMemFree_v2(void* memory) {
  std::free(memory);
  return Answer(&Mock().live_buffers, Mock().live_buffers - 1);
}
int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  return cuMemcpyHtoD_v2(to, from, bytes);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace cubind
