// The seam between libcubind.so and libcubind-core.so. Only standard and public types cross it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cubind/client.h"

namespace cubind {

class Cancellation {
 public:
  virtual ~Cancellation() = default;
  // From any thread.
  virtual void Cancel() = 0;
};

// What one Client talks to. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::unique_ptr<Cancellation> NewCancellation() = 0;
  // `target` stands for `request.target`. `cancellation` is null, or came from this backend.
  virtual Result Compile(const Request& request, const Target& target,
                         const Cancellation* cancellation) = 0;
  virtual Expected<Capabilities> GetCapabilities(const Request& request, const Target& target) = 0;
  virtual Expected<ToolkitInfo> AddToolkit(const std::string& path) = 0;
  virtual Expected<ToolkitInfo> MatchToolkit(const std::string& library) = 0;
};

// All that libcubind-core.so offers. It is one object for the life of the process.
class Core {
 public:
  virtual std::unique_ptr<Backend> NewBackend(const ClientOptions& options) const = 0;
  // What the image's content says against loading it on `target`, with the remedy.
  virtual std::optional<Error> WhyImageCannotLoad(std::string_view image,
                                                  const Target& target) const = 0;

 protected:
  ~Core() = default;
};

// The core's one symbol. It returns null to a front of another version.
using CoreEntry = const Core*(const char* front_version);
inline constexpr char kCoreEntryName[] = "cubind_core";

// Opens libcubind-core.so, which then stays loaded. The front's only way to it.
Expected<const Core*> LoadCore();

}  // namespace cubind
