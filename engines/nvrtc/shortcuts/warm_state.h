#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"
#include "engines/nvrtc/shortcuts/staging.h"
#include "server/worker/worker.h"

namespace cubind {

// A compile, saved after it has read a prefix. Thread-safe.
class WarmState {
 public:
  struct Facts {
    std::string tenant;
    // Of the toolkit, the tenant, and Staging::family.
    Digest family;
    // Cut::digest.
    Digest prefix;
    // The Defines that it was given at the start, as `NAME=value`.
    std::vector<std::string> defines;
    // What it has looked up, and the digest of that LookupSet.
    google::protobuf::RepeatedPtrField<std::string> paths;
    Digest lookups;
    // Of the client's folders. If the same folders give other Lookups, a header has changed.
    Digest folders;
    size_t room = 0;
    // What a plain compile takes to get this far.
    std::chrono::steady_clock::duration saves{};
    // Whether it was saved before any second request had shown the prefix.
    bool guessed = false;
    CheckpointPtr checkpoint;
  };

  explicit WarmState(Facts facts) : facts_(std::move(facts)) {}

  const Facts& facts() const { return facts_; }

  // The Defines that `staging` would have to give late. Empty if it lacks one that this state was
  // given, or has another that the prefix may have read.
  std::optional<DefineSet> LateDefines(const Staging& staging) const;

  // The compiler keeps every identifier that it meets, pasted ones included, so it has not read a
  // name that is nowhere in its memory.
  bool MayHaveRead(const std::string& name) const;

 private:
  const Facts facts_;
  mutable Mutex mutex_;
  mutable absl::flat_hash_map<std::string, bool> read_ ABSL_GUARDED_BY(mutex_);
};

using WarmStatePtr = std::shared_ptr<const WarmState>;

// The Defines that are not `late`, in the form of Facts::defines.
std::vector<std::string> EarlyDefines(const Staging& staging, DefineSet late);

}  // namespace cubind
