#pragma once

#include <memory>
#include <string>

#include "common/base/digest.h"

namespace cubind {

using Record = std::shared_ptr<const std::string>;

// Records by key. Thread-safe. A Store returns no errors: a record that it cannot read or verify is
// a miss, and a failed write is only logged.
class Store {
 public:
  virtual ~Store() = default;

  // Null on a miss.
  virtual Record Get(const Digest& key) = 0;
  // Replaces any earlier record.
  virtual void Put(const Digest& key, const Record& record) = 0;
  // Marks the record as recently used, when a faster Store has supplied it.
  virtual void Touch(const Digest& /*key*/) {}
};

}  // namespace cubind
