// Plans for the steps after compiling: device linking, and packing a fatbin.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/base/files.h"
#include "common/base/mutex.h"
#include "common/plan/plan.h"

namespace cubind {

// Thread-safe.
class Tools {
 public:
  // Each of `inputs` is an `object` or a `library`.
  absl::StatusOr<Plan> PlanLink(const Selection& selection, const std::vector<Option>& options,
                                std::vector<v1::LinkInput> inputs, const Toolkits& toolkits);

  // `newest` is the latest toolkit version that made a part.
  absl::StatusOr<Plan> PlanPack(std::vector<v1::PackJob::Part> parts, int newest,
                                const Toolkits& toolkits);

 private:
  // These libraries take a tenth of a second to hash, and most daemons never need them.
  absl::StatusOr<Digest> DigestOfTool(const std::string& path);

  Mutex mutex_;
  absl::flat_hash_map<std::string, std::pair<FileStamp, Digest>> digests_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
