#pragma once

#include "common/base/lru_cache.h"
#include "server/store/store.h"

namespace cubind {

class MemoryStore : public Store {
 public:
  explicit MemoryStore(uint64_t budget) : records_(budget) {}

  Record Get(const Digest& key) override { return records_.Get(key); }
  void Put(const Digest& key, const Record& record) override {
    records_.Put(key, record, record->capacity());
  }

  void Clear() { records_.Clear(); }
  uint64_t bytes() const { return records_.bytes(); }

 private:
  LruCache<Digest, std::string> records_;
};

}  // namespace cubind
