// The interface between libcubind.so and libcubind-core.so. Only standard and public types cross
// it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "cubind/client.h"

namespace cubind {

// What one Client talks to. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  // `target` is used in place of `request.target`.
  virtual Result Compile(const Request& request, const Target& target,
                         const std::stop_token& stop) = 0;
  virtual Expected<Capabilities> GetCapabilities(const Request& request, const Target& target) = 0;
  virtual Expected<ToolkitInfo> AddToolkit(const std::string& path) = 0;
  virtual Expected<ToolkitInfo> MatchToolkit(const std::string& library) = 0;
};

// What one kernel needs, as KernelInfo defines it. A number that the image lacks is -1.
struct KernelResources {
  std::string name;
  int64_t registers = -1;
  int64_t shared_bytes = -1;
  int64_t local_bytes = -1;
};

// The functions of libcubind-core.so.
struct BackendLibrary {
  std::unique_ptr<Backend> (*new_backend)(const ClientOptions& options, bool tallies);
  // Reads the image to find why it cannot be loaded on `target`. The error names the remedy.
  std::optional<Error> (*why_image_cannot_load)(std::string_view image, const Target& target);
  Expected<std::vector<KernelResources>> (*read_kernels)(std::string_view image);
};

// The library's one exported function. It returns null unless `version` is its own.
using BackendEntry = const BackendLibrary*(const char* version);
inline constexpr char kBackendEntryName[] = "cubind_backend";

// Whether the code above the Client counts its requests for `cubin run`, so that the Backend must
// not. The shim replaces this function, which is weak.
bool CallerKeepsTally();

// Opens libcubind-core.so, which then stays loaded.
Expected<const BackendLibrary*> LoadBackendLibrary();

}  // namespace cubind
