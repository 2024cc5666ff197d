#include <cstring>

#include "client/lib/backend.h"
#include "client/lib/core/daemon_backend.h"

namespace cubind {
namespace {

class CoreOfThisLibrary final : public Core {
 public:
  std::unique_ptr<Backend> NewBackend(const ClientOptions& options) const override {
    return std::make_unique<DaemonBackend>(options);
  }
};

constexpr CoreOfThisLibrary kCore;

}  // namespace
}  // namespace cubind

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" CUBIND_EXPORT const cubind::Core* cubind_core(const char* front_version) {
  return std::strcmp(front_version, CUBIND_VERSION) == 0 ? &cubind::kCore : nullptr;
}
