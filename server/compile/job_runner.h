#pragma once

#include "server/compile/counters.h"
#include "server/lookup/file_view.h"
#include "server/compile/flights.h"
#include "server/compile/staged_compile.h"
#include "server/compile/explain/recipe_book.h"
#include "server/toolkit/toolkit_registry.h"
#include "server/worker/worker_pool.h"

namespace cubind {

class SharedCaches;

// What all tenants share.
struct Machine {
  const Limits& limits;
  SharedCaches& shared;
  WorkerPool& pool;
  ToolkitRegistry& toolkits;
  Counters& counters;
  RecipeBook& recipes;
  WarmStates& warm_states;
  // One staged compile in this many is audited. 0 means none.
  uint64_t audit_every;
};

// Runs one tenant's Plans in workers, and supplies their files. Thread-safe.
class JobRunner {
 public:
  explicit JobRunner(const Machine& machine) : machine_(machine) {}

  // Keeps `flight` told of the Lookups so far, and of a timeout.
  absl::StatusOr<Outcome> Run(const Plan& plan, const Digest& key, const Call& call,
                              LookupSource& files, Flight& flight);

  HeaderTexts& texts() { return texts_; }

 private:
  // Empties `staged` if the result, or the crash, is not of its making.
  absl::StatusOr<v1::JobResult> RunInWorker(const Plan& plan, const Call& call, FileView& view,
                                            Flight& flight, std::optional<StagedCompile>& staged);

  const Machine machine_;
  HeaderTexts texts_{uint64_t{32} << 20};
  Sightings sightings_;
  Parses parses_;
  // The Lookups of the last compile that had the same includes and search path.
  LruCache<Digest, NamedSet> predictions_{uint64_t{8} << 20};
};

}  // namespace cubind
