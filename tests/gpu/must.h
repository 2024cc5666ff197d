#pragma once

#include <optional>
#include <stdexcept>

#include "cubind/error.h"

namespace cubind {

// These throw, which fails the test with the error's message.
inline void Must(const std::optional<Error>& error) {
  if (error) throw std::runtime_error(error->message);
}

template <typename T>
T Must(Expected<T> value) {
  if (!value) Must(value.error());
  return *std::move(value);
}

}  // namespace cubind
