#pragma once

#include <string>

#include "common/records/cache_folder.h"
#include "server/store/store.h"

namespace cubind {

// A cache folder that is never changed, such as one in a container image.
class ReadOnlyStore : public Store {
 public:
  explicit ReadOnlyStore(std::string folder) : folder_(std::move(folder)) {}

  Record Get(const Digest& key) override {
    absl::StatusOr<std::string> record = folder_.Read(key);
    return record.ok() ? std::make_shared<const std::string>(*std::move(record)) : nullptr;
  }
  void Put(const Digest& /*key*/, const Record& /*record*/) override {}

 private:
  const CacheFolder folder_;
};

}  // namespace cubind
