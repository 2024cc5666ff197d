#include "client/loader/loaded_image.h"

#include <cstdint>

namespace cubind {

LoadedKernel::LoadedKernel(const LoadedImage& image, void* function, const std::string& symbol)
    : LoadedImage{image.context, image.module, nullptr}, function_(function) {
  const std::optional<Signature> in_name = SignatureOfSymbol(symbol);
  const auto entry = image.in_ptx->find(symbol);
  const auto in_entry = entry == image.in_ptx->end() ? std::nullopt : std::optional(entry->second);
  if (!in_name && !in_entry) return;
  declared_ = FirstParameters(in_entry ? in_entry->size() : in_name->size());
  CompleteSignature(declared_, in_name);
  CompleteSignature(declared_, in_entry);
}

std::optional<Signature> LoadedKernel::FirstParameters(size_t most) const {
  Signature signature;
  const DriverResult end = context.Run([&] {
    for (size_t offset = 0, size = 0; signature.size() < most;
         signature.push_back({.size = size})) {
      const DriverResult result =
          context.driver->get_parameter(function_, signature.size(), &offset, &size);
      if (result != 0) return result;
    }
    return 0;
  });
  if (end != 0 && end != kDriverInvalidValue) return std::nullopt;
  return signature;
}

const std::optional<Signature>& LoadedKernel::Parameters() const {
  if (declared_) return declared_;
  std::call_once(driver_was_asked_, [this] { from_driver_ = FirstParameters(SIZE_MAX); });
  return from_driver_;
}

}  // namespace cubind
