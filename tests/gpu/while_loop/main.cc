// Runs kernels/do_while.cu in a graph's while node, from a header that cubind_embed() made.
// For each number among the arguments it prints the count of Collatz steps, and at the end the
// files that the process has mapped. The graph is built once, and each run has its flag elsewhere.
#include <dlfcn.h>

#include <cstdint>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "cubind/loader.h"
#include "do_while.h"
#include "tests/gpu/must.h"

namespace cubind {
namespace {

// CUgraphNodeParams, holding a conditional node of the while type with one body.
struct WhileNode {
  int type = 13;
  int reserved[3] = {};
  uint64_t handle = 0;
  int conditional_type = 1;
  unsigned body_count = 1;
  void** bodies = nullptr;
  void* context = nullptr;
  uint64_t padding[26] = {};
};
static_assert(sizeof(WhileNode) == 256);

template <typename... Args>
void CallDriver(const char* name, Args... args) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(library, name));
  if (function == nullptr) throw std::runtime_error(std::string("the driver has no ") + name);
  if (const int result = function(args...)) {
    throw std::runtime_error(name + (" gave " + std::to_string(result)));
  }
}

// Returns the CUgraphExec. It lasts until the process ends.
void* BuildLoop(const Module& module, const Buffer& value, const Buffer& steps,
                const Buffer& slot) {
  constexpr unsigned kAssignDefault = 1;
  constexpr unsigned kNonBlocking = 1;
  void* graph = nullptr;
  void* node = nullptr;
  void* stream = nullptr;
  void* executable = nullptr;
  WhileNode loop;
  CallDriver("cuCtxGetCurrent", &loop.context);
  CallDriver("cuGraphCreate", &graph, 0U);
  CallDriver("cuGraphConditionalHandleCreate", &loop.handle, graph, loop.context, 1U,
             kAssignDefault);
  CallDriver("cuGraphAddNode_v2", &node, graph, nullptr, nullptr, size_t{0}, &loop);
  if (loop.bodies == nullptr) throw std::runtime_error("the while node has no body");

  const Kernel step = Must(module.GetKernel("collatz_step"));
  const Kernel condition = Must(module.GetKernel("set_condition"));
  CallDriver("cuStreamCreate", &stream, kNonBlocking);
  CallDriver("cuStreamBeginCaptureToGraph", stream, loop.bodies[0], nullptr, nullptr, size_t{0}, 0);
  Must(step.Launch({.stream = stream}, value.data(), steps.data(), slot.data()));
  Must(condition.Launch({.stream = stream}, loop.handle, slot.data()));
  CallDriver("cuStreamEndCapture", stream, &node);
  CallDriver("cuGraphInstantiateWithFlags", &executable, graph, uint64_t{0});
  return executable;
}

void RunLoops(const std::vector<std::string>& starts) {
  const Module module = Must(Module::Load(do_while_fatbin, do_while_fatbin_size));
  const Buffer value = Must(Buffer::Allocate(sizeof(uint64_t)));
  const Buffer steps = Must(Buffer::Allocate(sizeof(uint64_t)));
  const Buffer slot = Must(Buffer::Allocate(sizeof(void*)));
  void* const loop = BuildLoop(module, value, steps, slot);

  // Earlier flags stay allocated and false, so a loop that read one would stop after one step.
  std::vector<Buffer> flags;
  for (const std::string& text : starts) {
    const uint64_t start = std::stoull(text);
    const uint64_t zero = 0;
    void* const flag = flags.emplace_back(Must(Buffer::From(std::vector<char>{0}))).data();
    Must(slot.Write(&flag, sizeof flag));
    Must(value.Write(&start, sizeof start));
    Must(steps.Write(&zero, sizeof zero));
    CallDriver("cuGraphLaunch", loop, nullptr);
    Must(Synchronize());
    std::cout << start << " takes " << Must(steps.ToVector<uint64_t>())[0] << " steps\n";
  }
  std::cout << std::ifstream("/proc/self/maps").rdbuf();
}

}  // namespace
}  // namespace cubind

int main(int argc, char** argv) {
  try {
    cubind::RunLoops({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
