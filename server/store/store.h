#pragma once

#include <memory>
#include <string>

#include "common/base/digest.h"
#include "common/base/lru_cache.h"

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
  // Whether the record that Get has just found may be used as host code; see host_code.h. A Store
  // that refuses tells the user once what to do about it.
  virtual bool VouchesFor(const Digest& key) = 0;
};

class MemoryStore : public Store {
 public:
  explicit MemoryStore(uint64_t budget) : records_(budget) {}

  Record Get(const Digest& key) override { return records_.Get(key); }
  void Put(const Digest& key, const Record& record) override {
    records_.Put(key, record, record->capacity());
  }
  bool VouchesFor(const Digest& /*key*/) override { return true; }

  void Clear() { records_.Clear(); }
  uint64_t bytes() const { return records_.bytes(); }

 private:
  LruCache<Digest, std::string> records_;
};

}  // namespace cubind
