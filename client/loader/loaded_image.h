// The state behind Module and Kernel, whose own fields are fixed by the ABI.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "client/loader/context.h"
#include "client/loader/signature.h"

namespace cubind {

class LoadedImage {
 public:
  Context context;
  // The CUmodule, which is unloaded with its last owner.
  std::shared_ptr<void> module;
  // Null in a LoadedKernel.
  std::shared_ptr<const PtxSignatures> in_ptx;
};

// What Kernel::image_ points to.
//
// The driver tells where a kernel's parameters end only by refusing the next index, and
// compute-sanitizer counts that as an error of the program. So a correct launch never asks for it.
class LoadedKernel : public LoadedImage {
 public:
  LoadedKernel(const LoadedImage& image, void* function, const std::string& symbol);

  // The parameters, if the kernel's name or its PTX lists them.
  const std::optional<Signature>& declared() const { return declared_; }
  // The sizes of at most `most` parameters, from the driver. Empty before CUDA 12.4.
  std::optional<Signature> FirstParameters(size_t most) const;
  // The declared parameters, or else all that the driver tells.
  const std::optional<Signature>& Parameters() const;

  // What the function is known to allow, so that a launch need not ask the driver again.
  mutable std::atomic<unsigned> allowed_shared_bytes = 0;
  mutable std::atomic<bool> allows_large_clusters = false;

 private:
  void* const function_;
  std::optional<Signature> declared_;
  mutable std::once_flag driver_was_asked_;
  mutable std::optional<Signature> from_driver_;
};

}  // namespace cubind
