#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "common/base/mutex.h"
#include "common/plan/engine.h"
#include "server/worker/shortcut.h"
#include "server/worker/worker_pool.h"

namespace cubind {

// An engine as the daemon has it.
struct ServedEngine {
  const Engine* engine;
  // Null if it has none, or they are turned off.
  std::shared_ptr<Shortcuts> shortcuts;
};

// The daemon's Tools, of every engine. It watches the places where they are, and so notices a Tool
// that is installed, replaced or deleted. A Tool is hashed and probed when its engine first needs
// it. Thread-safe.
class ToolRegistry {
 public:
  // The first engine is the default one.
  // nvcc is paired with each of `host_compilers`, which are paths or names on PATH.
  ToolRegistry(std::vector<ServedEngine> engines, WorkerPool& pool,
               std::vector<std::string> host_compilers = {"gcc"})
      : engines_(std::move(engines)), pool_(pool), host_compilers_(std::move(host_compilers)) {}

  const std::vector<ServedEngine>& engines() const { return engines_; }
  // Null if there is none.
  const ServedEngine* EngineNamed(const std::string& name) const;

  // Watches the places that the user named. Fails if one holds no usable toolkit.
  absl::Status AddNamed(const std::vector<std::string>& places);
  // Watches the usual places, and logs what it has to skip there.
  void AddUsualPlaces();
  // Watches one more place, behind all others, and returns the engine's Tool there.
  absl::StatusOr<ToolPtr> Add(const std::string& place, const std::string& engine,
                              const std::string& host_compiler = "");

  // The engine's usable Tools, by where they were found, and then the newest first.
  Tools Of(const std::string& engine);

  // The engine's Tool with this digest. Of the others, none is probed.
  absl::StatusOr<ToolPtr> WithDigest(const std::string& engine, const Digest& digest,
                                     const Tick& tick);

  // Looks at every place again. `Of` does so by itself only when a known file has changed, so call
  // this now and then to notice new files.
  void Search();

 private:
  struct Place {
    std::string path;
    std::string host_compiler;
    int rank = 0;
    // Which folder or file the path led to, so that a symlink that moves is noticed.
    std::pair<uint64_t, uint64_t> inode;
  };
  struct Install {
    int rank = 0;
    Tool found;
    // With its parts and digest. Empty until the Tool is first needed.
    std::optional<absl::StatusOr<Tool>> identified;
    bool probed = false;
    // A Tool may have failed for lack of memory or descriptors, so it is tried again, ever later.
    std::chrono::steady_clock::time_point retry_at;
    std::chrono::seconds pause{10};
    // The identified Tool, with what it takes from others. Null if there is none.
    ToolPtr usable;
  };

  std::vector<Toolkit> ToolkitsAt(const std::string& place, const std::string& host_compiler) const;
  void Watch(const std::string& place, int rank, const std::vector<std::string>& host_compilers);
  bool AnyChanged() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The usable form of a Tool that has been identified, or why there is none.
  absl::StatusOr<ToolPtr> Find(const Tool& tool);
  void SearchIfChanged();
  // With `wanted`, it stops at the digest of any other Tool.
  void IdentifyNew(const std::string& engine, const std::optional<Digest>& wanted = {});
  void Identify(Install& install, const std::optional<Digest>& wanted);
  // Sets each Install's `usable`.
  void Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::vector<ServedEngine> engines_;
  WorkerPool& pool_;
  const std::vector<std::string> host_compilers_;

  // Held for a whole search or probe, which requests for known Tools do not wait for. They are
  // taken in this order.
  Mutex identifying_;
  Mutex searching_;
  Mutex mutex_;
  std::vector<Place> places_ ABSL_GUARDED_BY(mutex_);
  std::vector<Install> installs_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point checked_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
