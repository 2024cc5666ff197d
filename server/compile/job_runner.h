#pragma once

#include "server/compile/counters.h"
#include "server/compile/file_view.h"
#include "server/compile/flights.h"
#include "server/explain/recipe_book.h"
#include "server/toolkit/toolkit_registry.h"
#include "server/worker/worker_pool.h"

namespace cubind {

// What all tenants share.
struct Machine {
  const Limits& limits;
  WorkerPool& pool;
  ToolkitRegistry& toolkits;
  Counters& counters;
  RecipeBook& recipes;
};

// Runs one tenant's Plans in workers, and supplies their files. Thread-safe.
class JobRunner {
 public:
  explicit JobRunner(const Machine& machine) : machine_(machine) {}

  // Keeps `flight` told of the Lookups so far, and of a timeout.
  absl::StatusOr<Outcome> Run(const Plan& plan, const Digest& key, const Call& call,
                              LookupSource& files, Flight& flight);

 private:
  absl::StatusOr<v1::JobResult> RunInWorker(const Plan& plan, const Call& call, FileView& view,
                                            Flight& flight);

  const Machine machine_;
  HeaderTexts texts_{uint64_t{32} << 20};
  // The Lookups of the last compile that had the same includes and search path.
  LruCache<Digest, NamedSet> predictions_{uint64_t{8} << 20};
};

}  // namespace cubind
