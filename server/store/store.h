#pragma once

#include <memory>
#include <string>

#include "common/base/digest.h"

namespace cubind {

using Record = std::shared_ptr<const std::string>;

// Records by key. Thread-safe. A Store has no errors: whatever it cannot read or vouch for is a
// miss, and a write that fails is logged and forgotten.
class Store {
 public:
  virtual ~Store() = default;

  // Null on a miss.
  virtual Record Get(const Digest& key) = 0;
  // Replaces any earlier record.
  virtual void Put(const Digest& key, const Record& record) = 0;
  // Says that the record was used, though a faster Store supplied it.
  virtual void Touch(const Digest& /*key*/) {}
};

}  // namespace cubind
