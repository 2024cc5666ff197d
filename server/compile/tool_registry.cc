#include "server/compile/tool_registry.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <limits>
#include <thread>

#include "common/base/text.h"

namespace cubind {
namespace {

absl::Status NoToolAt(const std::string& place, const Engine& engine) {
  return InvalidRequest("there is no ", engine.ToolName(), " at ", Quoted(place),
                        "; name a CUDA root, or a folder that holds NVIDIA's wheel for it");
}

std::pair<uint64_t, uint64_t> InodeAt(const std::string& path) {
  const FileStamp stamp = FileStamp::Of(path).value_or(FileStamp());
  return {stamp.device, stamp.inode};
}

}  // namespace

std::vector<Toolkit> ToolRegistry::ToolkitsAt(const std::string& place) const {
  std::vector<const ToolFinder*> finders;
  for (const ServedEngine& served : engines_) finders.push_back(served.engine);
  return FindToolkitsAt(place, finders);
}

const ServedEngine* ToolRegistry::EngineNamed(const std::string& name) const {
  for (const ServedEngine& served : engines_) {
    if (served.engine->name() == name) return &served;
  }
  return nullptr;
}

void ToolRegistry::Watch(const std::string& place, int rank) {
  MutexLock searching(searching_);
  MutexLock lock(mutex_);
  if (std::ranges::count(places_, place, &Place::path) == 0) places_.push_back({place, rank});
}

absl::Status ToolRegistry::AddNamed(const std::vector<std::string>& places) {
  const std::string engine = engines_.front().engine->name();
  for (const std::string& place : places) Watch(place, 0);
  Search();
  IdentifyNew(engine);
  for (const std::string& place : places) {
    const std::vector<Toolkit> toolkits = ToolkitsAt(place);
    if (toolkits.empty()) return NoToolAt(place, *engines_.front().engine);
    for (const Toolkit& toolkit : toolkits) {
      if (toolkit.Has(engine)) CUBIND_RETURN_IF_ERROR(Find(Tool::At(toolkit, engine)).status());
    }
  }
  return absl::OkStatus();
}

void ToolRegistry::AddUsualPlaces() {
  int rank = 0;
  for (const std::vector<std::string>& places : UsualToolkitPlaces()) {
    for (const std::string& place : places) Watch(place, rank);
    ++rank;
  }
  Search();
}

absl::StatusOr<ToolPtr> ToolRegistry::Add(const std::string& place, const std::string& engine) {
  for (const Toolkit& toolkit : ToolkitsAt(place)) {
    if (!toolkit.Has(engine)) continue;
    Watch(place, std::numeric_limits<int>::max());
    Search();
    IdentifyNew(engine);
    return Find(Tool::At(toolkit, engine));
  }
  return NoToolAt(place, *EngineNamed(engine)->engine);
}

absl::StatusOr<ToolPtr> ToolRegistry::Find(const Tool& tool) {
  absl::Status why = Unavailable("its files are changing; try again");
  MutexLock lock(mutex_);
  for (const Install& install : installs_) {
    if (!install.found.SameAs(tool) || !install.identified) continue;
    if (install.usable != nullptr) return install.usable;
    why = install.identified->status();
  }
  return InvalidRequest("cannot use the toolkit ", Quoted(tool.files.front()), ": ", why.message());
}

void ToolRegistry::Search() {
  MutexLock searching(searching_);
  std::vector<Place> places;
  {
    MutexLock lock(mutex_);
    places = places_;
  }
  std::vector<Install> installs;
  for (Place& place : places) {
    place.inode = InodeAt(place.path);
    for (const Toolkit& toolkit : ToolkitsAt(place.path)) {
      for (const auto& [engine, files] : toolkit.tools) {
        // Toolkits may share a Tool. It is listed for each, so that each can find its own.
        Tool tool = Tool::At(toolkit, engine);
        const auto same = [&](const Install& other) {
          return other.found.SameAs(tool) && other.found.toolkit == toolkit;
        };
        if (std::ranges::none_of(installs, same)) installs.push_back({place.rank, std::move(tool)});
      }
    }
  }

  MutexLock lock(mutex_);
  for (Install& install : installs) {
    for (const Install& old : installs_) {
      if (old.identified && old.found.SameAs(install.found)) install.identified = old.identified;
    }
  }
  places_ = std::move(places);
  installs_ = std::move(installs);
  Publish();
}

void ToolRegistry::Publish() {
  for (Install& install : installs_) {
    if (!install.identified || !install.identified->ok()) continue;
    Tool tool = **install.identified;
    tool.toolkit = install.found.toolkit;
    for (const Install& other : installs_) {
      if (!other.identified || !other.identified->ok()) continue;
      const Toolkit& theirs = other.found.toolkit;
      const int version = (*other.identified)->version;
      // A Tool that is not probed has its toolkit's version.
      if (tool.version == 0 && theirs.anchor == tool.toolkit.anchor) tool.version = version;
      // NVRTC's wheel has no headers, and uses those of another toolkit of its major version.
      if (tool.toolkit.include_folders.empty() && version / 1000 == tool.version / 1000) {
        tool.toolkit.include_folders = theirs.include_folders;
      }
    }
    install.usable = std::make_shared<const Tool>(std::move(tool));
  }
}

bool ToolRegistry::AnyChanged() const {
  return std::ranges::any_of(places_,
                             [](const Place& place) {
                               return place.inode != std::pair<uint64_t, uint64_t>() &&
                                      InodeAt(place.path) != place.inode;
                             }) ||
         std::ranges::any_of(installs_, [](const Install& install) {
           return install.identified && !install.found.CheckUnchanged().ok();
         });
}

Tools ToolRegistry::Of(const std::string& engine) {
  // Spares a stream of hits a stat call for each file.
  constexpr std::chrono::milliseconds kTrustedFor(10);
  bool changed = false;
  {
    MutexLock lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    if (now >= checked_ + kTrustedFor) changed = AnyChanged();
    if (now >= checked_ + kTrustedFor && !changed) checked_ = now;
  }
  if (changed) Search();
  IdentifyNew(engine);

  MutexLock lock(mutex_);
  std::vector<const Install*> usable;
  for (const Install& install : installs_) {
    if (install.usable != nullptr && install.found.engine == engine) usable.push_back(&install);
  }
  std::ranges::stable_sort(usable, {}, [](const Install* install) {
    return std::pair(install->rank, -install->usable->version);
  });
  Tools tools;
  for (const Install* install : usable) tools.push_back(install->usable);
  return tools;
}

void ToolRegistry::IdentifyNew(const std::string& engine) {
  const auto unknown = [&] {
    std::vector<Install> found;
    MutexLock lock(mutex_);
    for (const Install& install : installs_) {
      if (!install.identified && install.found.engine == engine) found.push_back(install);
    }
    return found;
  };
  if (unknown().empty()) return;
  MutexLock identifying(identifying_);
  // The stamps must be those of the files that are about to be read.
  Search();
  std::vector<Install> batch = unknown();
  {
    std::vector<std::jthread> threads;
    for (Install& install : batch) {
      threads.emplace_back([&] { install.identified = Identify(install.found); });
    }
  }

  MutexLock lock(mutex_);
  for (const Install& done : batch) {
    if (!done.identified->ok()) {
      spdlog::warn("skipping the toolkit {}: {}", Quoted(done.found.files.front()),
                   Quoted(done.identified->status().message()));
    }
    for (Install& install : installs_) {
      if (install.found.SameAs(done.found)) install.identified = done.identified;
    }
  }
  Publish();
}

absl::StatusOr<Tool> ToolRegistry::Identify(Tool tool) {
  const ServedEngine& served = *EngineNamed(tool.engine);
  if (!served.engine->Compiles()) {
    CUBIND_ASSIGN_OR_RETURN(tool.digest, DigestOfTool(tool.files));
    return tool;
  }
  // The worker loads the Tool while this thread hashes it.
  WorkerOptions probing = pool_.options().worker;
  probing.probe = true;
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<Worker> worker, Worker::Start(probing, tool));
  const absl::StatusOr<Digest> digest = DigestOfTool(tool.files);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  const Tick tick = [&] {
    return std::chrono::steady_clock::now() < deadline ? absl::OkStatus()
                                                       : Timeout("it did not load in a minute");
  };
  CUBIND_ASSIGN_OR_RETURN(const internal::Hello hello, worker->AwaitHello(tick));
  CUBIND_ASSIGN_OR_RETURN(tool.digest, digest);
  AddProbeResults(hello, tool);

  if (served.shortcuts != nullptr) {
    const absl::Status exact = served.shortcuts->Probe(tool, *worker, tick);
    tool.takes_shortcuts = exact.ok();
    if (!exact.ok()) {
      spdlog::warn("no prefix reuse with {}: {}", Quoted(tool.files.front()),
                   Quoted(exact.message()));
    }
  }
  spdlog::info("toolkit {} at {}", CudaVersionName(tool.version), Quoted(tool.files.front()));
  pool_.Adopt(std::move(worker), std::make_shared<const Tool>(tool));
  return tool;
}

}  // namespace cubind
