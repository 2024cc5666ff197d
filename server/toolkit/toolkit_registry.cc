#include "server/toolkit/toolkit_registry.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <limits>
#include <thread>

#include "common/cuda/arch.h"
#include "common/cuda/discovery.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "server/toolkit/toolkit_probe.h"

namespace cubind {
namespace {

absl::Status NoToolkitAt(const std::string& path) {
  return InvalidRequest("there is no libnvrtc at ", Quoted(path),
                        "; name a CUDA root, or a folder that holds NVIDIA's nvrtc wheel");
}

absl::Status UnusableToolkit(const std::string& library, const absl::Status& why) {
  return InvalidRequest("cannot use the toolkit ", Quoted(library), ": ", why.message());
}

}  // namespace

std::vector<ToolkitRegistry::Install> ToolkitRegistry::InstallsAt(const std::string& place,
                                                                  int rank) {
  std::vector<Install> installs;
  for (ToolkitFiles& files : FindToolkitsAt(place)) {
    Install& install = installs.emplace_back(Install{place, rank, std::move(files)});
    install.stamps = StampsOf(install);
  }
  return installs;
}

ToolkitRegistry::Stamps ToolkitRegistry::StampsOf(const Install& install) {
  // Of the place, only which folder it is: what else it holds may change freely.
  const FileStamp place = FileStamp::Of(install.place).value_or(FileStamp{});
  return {FileStamp::Of(install.files.nvrtc), FileStamp::Of(install.files.builtins),
          FileStamp{.device = place.device, .inode = place.inode}};
}

absl::Status ToolkitRegistry::AddNamed(const std::vector<std::string>& paths) {
  std::vector<Install> installs;
  for (const std::string& path : paths) {
    const std::vector<Install> found = InstallsAt(path, 0);
    if (found.empty()) return NoToolkitAt(path);
    installs.insert(installs.end(), found.begin(), found.end());
  }
  MutexLock probing(probing_);
  ProbeAndKeep(installs);
  for (const Install& install : installs) {
    if (!install.toolkit.ok())
      return UnusableToolkit(install.files.nvrtc, install.toolkit.status());
  }
  return absl::OkStatus();
}

void ToolkitRegistry::AddDiscovered() {
  std::vector<Install> installs;
  int rank = 0;
  for (const std::vector<std::string>& places : UsualToolkitPlaces()) {
    for (const std::string& place : places) {
      for (Install& install : InstallsAt(place, rank)) {
        const auto same = [&](const Install& other) {
          return other.files.nvrtc == install.files.nvrtc;
        };
        if (std::none_of(installs.begin(), installs.end(), same)) installs.push_back(install);
      }
    }
    ++rank;
  }
  MutexLock probing(probing_);
  ProbeAndKeep(installs);
}

absl::StatusOr<ToolkitPtr> ToolkitRegistry::Add(const std::string& path) {
  std::vector<Install> installs = InstallsAt(path, std::numeric_limits<int>::max());
  if (installs.empty()) return NoToolkitAt(path);
  const Install& wanted = installs.front();
  ProbeChangedInstalls();
  MutexLock probing(probing_);
  {
    MutexLock lock(mutex_);
    for (const Install& known : installs_) {
      if (known.files.nvrtc == wanted.files.nvrtc && known.toolkit.ok()) return known.toolkit;
    }
  }
  ProbeAndKeep(installs);
  if (!wanted.toolkit.ok()) return UnusableToolkit(wanted.files.nvrtc, wanted.toolkit.status());
  return wanted.toolkit;
}

void ToolkitRegistry::LendHeaders(std::vector<Install>& installs) {
  Toolkits lenders;
  const auto collect = [&](const std::vector<Install>& from) {
    for (const Install& install : from) {
      if (install.toolkit.ok() && !install.files.include_folders.empty()) {
        lenders.push_back(*install.toolkit);
      }
    }
  };
  {
    MutexLock lock(mutex_);
    collect(installs_);
  }
  collect(installs);
  for (Install& install : installs) {
    if (!install.toolkit.ok() || !install.files.include_folders.empty()) continue;
    Toolkit toolkit = **install.toolkit;
    const auto lender =
        std::ranges::find(lenders, toolkit.version / 1000,
                          [](const ToolkitPtr& other) { return other->version / 1000; });
    if (lender == lenders.end()) continue;
    toolkit.files.include_folders = (*lender)->files.include_folders;
    install.toolkit = std::make_shared<const Toolkit>(std::move(toolkit));
  }
}

void ToolkitRegistry::ProbeAndKeep(std::vector<Install>& installs) {
  std::vector<std::unique_ptr<Worker>> workers(installs.size());
  std::vector<std::thread> threads;
  threads.reserve(installs.size());
  for (size_t i = 0; i < installs.size(); ++i) {
    threads.emplace_back([this, &install = installs[i], &worker = workers[i]] {
      absl::StatusOr<ProbedToolkit> probed = ProbeToolkit(pool_.options().worker, install.files);
      install.toolkit = probed.ok() ? absl::StatusOr<ToolkitPtr>(probed->toolkit) : probed.status();
      if (probed.ok()) worker = std::move(probed->worker);
    });
  }
  for (std::thread& thread : threads) thread.join();
  LendHeaders(installs);

  for (size_t i = 0; i < installs.size(); ++i) {
    const Install& install = installs[i];
    if (!install.toolkit.ok()) {
      spdlog::warn("skipping the toolkit {}: {}", Quoted(install.files.nvrtc),
                   Quoted(install.toolkit.status().message()));
      continue;
    }
    spdlog::info("toolkit {} at {}{}", CudaVersionName((*install.toolkit)->version),
                 Quoted(install.files.nvrtc),
                 (*install.toolkit)->files.include_folders.empty() ? ", without headers" : "");
    pool_.Adopt(std::move(workers[i]), *install.toolkit);
  }

  MutexLock lock(mutex_);
  // A failed install is kept too, and probed again when its files change: it may be half copied.
  installs_.insert(installs_.end(), installs.begin(), installs.end());
  const auto order = [](const Install& install) {
    return std::pair(install.rank, install.toolkit.ok() ? -(*install.toolkit)->version : 0);
  };
  std::stable_sort(installs_.begin(), installs_.end(),
                   [&](const Install& a, const Install& b) { return order(a) < order(b); });
}

void ToolkitRegistry::ProbeChangedInstalls() {
  const auto changed = [](const Install& install) { return StampsOf(install) != install.stamps; };
  {
    MutexLock lock(mutex_);
    if (std::none_of(installs_.begin(), installs_.end(), changed)) {
      checked_ = std::chrono::steady_clock::now();
      return;
    }
  }
  MutexLock probing(probing_);
  std::vector<Install> replacements;
  {
    MutexLock lock(mutex_);
    for (Install& install : installs_) {
      if (!changed(install)) continue;
      // It stays changed until the probe is over, so that other threads come here and wait.
      install.toolkit = Unavailable("its files changed");
      for (Install& found : InstallsAt(install.place, install.rank)) {
        replacements.push_back(std::move(found));
      }
    }
  }
  ProbeAndKeep(replacements);
  MutexLock lock(mutex_);
  std::erase_if(installs_, [&](const Install& install) {
    const auto same_place = [&](const Install& other) { return other.place == install.place; };
    return !install.toolkit.ok() && changed(install) &&
           std::any_of(replacements.begin(), replacements.end(), same_place);
  });
}

Toolkits ToolkitRegistry::Current() {
  // Spares a stream of hits three stat calls for each toolkit.
  constexpr std::chrono::milliseconds kTrustedFor(10);
  bool trusted = false;
  {
    MutexLock lock(mutex_);
    trusted = std::chrono::steady_clock::now() < checked_ + kTrustedFor;
  }
  if (!trusted) ProbeChangedInstalls();
  MutexLock lock(mutex_);
  Toolkits toolkits;
  for (const Install& install : installs_) {
    if (install.toolkit.ok()) toolkits.push_back(*install.toolkit);
  }
  return toolkits;
}

absl::Status ToolkitRegistry::CheckUnchanged(const ToolkitPtr& toolkit) {
  MutexLock lock(mutex_);
  for (const Install& install : installs_) {
    if (install.toolkit.value_or(nullptr) == toolkit && StampsOf(install) == install.stamps) {
      return absl::OkStatus();
    }
  }
  return Unavailable("the toolkit ", Quoted(toolkit->files.nvrtc),
                     " was replaced during the compile; try again");
}

}  // namespace cubind
