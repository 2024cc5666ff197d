#include <cstring>

#include "client/lib/backend.h"
#include "client/lib/backend/convert.h"
#include "client/lib/backend/daemon_backend.h"
#include "client/lib/backend/fallback_backend.h"
#include "common/plan/error_kind.h"
#include "common/cuda/image/image.h"

namespace cubind {
namespace {

class CoreOfThisLibrary final : public Core {
 public:
  std::unique_ptr<Backend> NewBackend(const ClientOptions& options) const override {
    if (options.fallback) return std::make_unique<FallbackBackend>(options);
    return std::make_unique<DaemonBackend>(options);
  }

  std::optional<Error> WhyImageCannotLoad(std::string_view image,
                                          const Target& target) const override {
    const absl::StatusOr<ImageInfo> info = ReadImage({image.data(), image.size()});
    const absl::Status status =
        info.ok()
            ? CodeThatLoads(*info, target.gpu, target.driver_version, target.gpu_name).status()
            : info.status();
    if (status.ok()) return std::nullopt;
    return FromMessage(ToError(status));
  }
};

constexpr CoreOfThisLibrary kCore;

}  // namespace
}  // namespace cubind

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" CUBIND_EXPORT const cubind::Core* cubind_core(const char* front_version) {
  return std::strcmp(front_version, CUBIND_VERSION) == 0 ? &cubind::kCore : nullptr;
}
