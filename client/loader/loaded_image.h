// The state behind Module and Kernel, whose own fields are fixed by the ABI.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "client/loader/context.h"
#include "client/loader/signature.h"

namespace cubind {

class LoadedImage {
 public:
  Context context;
  // The CUmodule, which is unloaded with its last owner.
  std::shared_ptr<void> module;
  // Null in a LoadedKernel.
  std::shared_ptr<const PtxSignatures> declared;
};

// What Kernel::image_ points to.
class LoadedKernel : public LoadedImage {
 public:
  LoadedKernel(const LoadedImage& image, std::optional<Signature> parameters)
      : LoadedImage{image.context, image.module, nullptr}, parameters(std::move(parameters)) {}

  const std::optional<Signature> parameters;
  // What the function is known to allow, so that a launch need not ask the driver again.
  mutable std::atomic<unsigned> allowed_shared_bytes = 0;
  mutable std::atomic<bool> allows_large_clusters = false;
};

}  // namespace cubind
