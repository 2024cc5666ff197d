#include "server/store/disk_store.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "common/base/process.h"
#include "common/base/text.h"
#include "common/records/envelope.h"
#include "common/records/own_cache_folder.h"

namespace cubind {
namespace {

// What a file takes on a disk with the usual block size.
uint64_t BlockBytes(uint64_t size) {
  constexpr uint64_t kBlock = 4096;
  return (size + kBlock - 1) / kBlock * kBlock;
}

// The group of a group's folder may read the records, but not change what this user will run.
FileRights RightsOfRecords(const std::string& folder) {
  FileRights rights = FileRights::Inside(folder);
  rights.file_mode &= ~S_IWGRP;
  return rights;
}

}  // namespace

DiskStore::DiskStore(const std::string& folder, uint64_t budget, bool quiet)
    : folder_(folder, RightsOfRecords(folder)),
      budget_(budget),
      warned_(quiet || IsInside(folder, kNoCacheFolder)),
      thread_([this](const std::stop_token& stop) { Maintain(stop); }) {}

Record DiskStore::Get(const Digest& key) {
  const std::string path = folder_.PathOf(key);
  // In a folder of root's that all can write, another user can put files at any time.
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (struct stat status{}; !file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
                            IsOtherUser(status.st_uid)) {
    return nullptr;
  }
  absl::StatusOr<std::string> record = Unseal(key, ContentOf(file.get()));
  if (!record.ok()) {
    if (folder_.ContentAt(key) != CacheFolder::Content::kRecord) return nullptr;
    spdlog::warn("removing {} from the cache: {}", path, std::string(record.status().message()));
    unlink(path.c_str());
    return nullptr;
  }
  Touch(key);
  return std::make_shared<const std::string>(*std::move(record));
}

void DiskStore::Put(const Digest& key, const Record& record) {
  const std::string envelope = Seal(key, *record);
  if (BlockBytes(envelope.size()) > budget_) return;
  if (const absl::Status status = folder_.Write(key, envelope); !status.ok()) {
    if (!warned_.exchange(true)) {
      spdlog::warn(
          "{}; results are kept in memory only until that is fixed, or --cache-dir changed",
          std::string(status.message()));
    }
    return;
  }
  // The file system's own clock is too coarse to order this write among recent uses.
  Touch(key);
  MutexLock lock(mutex_);
  written_ += BlockBytes(envelope.size());
  if (OverBudget()) wake_.notify_one();
}

void DiskStore::Touch(const Digest& key) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  MutexLock lock(mutex_);
  uses_[key] = now;
}

uint64_t DiskStore::bytes() const {
  MutexLock lock(mutex_);
  return measured_ + written_;
}

void DiskStore::Maintain(const std::stop_token& stop) {
  folder_.RemoveAbandoned();
  MeasureAndTrim();
  for (bool stopping = false; !stopping;) {
    bool measure = false;
    {
      MutexLock lock(mutex_);
      wake_.wait_for(mutex_, stop, std::chrono::seconds(5),
                     [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return OverBudget(); });
      stopping = stop.stop_requested();
      // Other daemons may be writing too, so measure again after a tenth of the budget is written.
      measure = written_ > 0 && (OverBudget() || written_ > budget_ / 10);
    }
    WriteUses();
    if (measure) MeasureAndTrim();
  }
}

void DiskStore::WriteUses() {
  absl::flat_hash_map<Digest, timespec> uses;
  {
    MutexLock lock(mutex_);
    uses.swap(uses_);
  }
  for (const auto& [key, time] : uses) {
    const std::array<timespec, 2> times = {time, time};
    const std::string path = folder_.PathOf(key);
    // Only a file's owner may choose the time. Anyone who can write it may set it to now.
    if (utimensat(AT_FDCWD, path.c_str(), times.data(), 0) != 0 && errno == EPERM) {
      utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    }
  }
}

void DiskStore::MeasureAndTrim() {
  struct File {
    int64_t last_use;
    uint64_t bytes;
    Digest key;
  };
  uint64_t counted = 0;
  {
    MutexLock lock(mutex_);
    counted = written_;
  }
  std::vector<File> files;
  uint64_t total = 0;
  folder_.ForEach([&](const Digest& key, const FileStamp& stamp) {
    files.push_back({stamp.mtime_ns, BlockBytes(stamp.size), key});
    total += files.back().bytes;
  });
  // Telling what a file holds takes a read, which only an eviction is worth.
  if (total > budget_) {
    folder_.RemoveAbandoned();
    std::erase_if(files, [&](const File& file) {
      const bool stays = folder_.ContentAt(file.key) != CacheFolder::Content::kRecord;
      if (stays) total -= file.bytes;
      return stays;
    });
  }
  if (total > budget_) {
    std::ranges::sort(files, {}, &File::last_use);
    // Trimming to nine tenths of the budget keeps the next write from starting another scan.
    for (const File& file : files) {
      if (total <= budget_ - budget_ / 10) break;
      if (unlink(folder_.PathOf(file.key).c_str()) == 0) ++evictions_;
      total -= file.bytes;
    }
  }
  MutexLock lock(mutex_);
  measured_ = total;
  written_ -= counted;
}

bool EveryoneCanRead(const std::string& path) {
  mode_t needed = S_IROTH;
  for (std::filesystem::path part = RealPath(path);; part = part.parent_path(), needed = S_IXOTH) {
    if ((FileStamp::MaybeOutdated(part).value_or(FileStamp()).mode & needed) == 0) return false;
    if (part == "/") return true;
  }
}

bool ReadOnlyStore::VouchesFor(const Digest& key) {
  if (!StrangersCanWrite(folder_.root(), folder_.PathOf(key))) return true;
  if (!warned_.exchange(true)) {
    spdlog::warn(
        "host code is compiled again, and not taken from the read-only cache {}, because any user "
        "can write there; take that right away with `chmod -R o-w`",
        Quoted(folder_.root()));
  }
  return false;
}

}  // namespace cubind
