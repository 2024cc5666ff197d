// Replays the files that a recorded program read, on a machine that lacks them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/session/disk_files.h"
#include "client/warm/line.h"
#include "common/base/lru_cache.h"

namespace cubind {

// The folder beside one recording. Thread-safe.
class RecordingFolder {
 public:
  explicit RecordingFolder(const std::string& recording);

  // Both functions check what they read against its digest.
  absl::StatusOr<std::string> Read(const Digest& digest) const;
  absl::StatusOr<std::shared_ptr<const v1::LookupSet>> Set(const Digest& digest);

 private:
  static constexpr uint64_t kSetBudget = uint64_t{32} << 20;

  const std::string path_;
  LruCache<Digest, v1::LookupSet> sets_{kSetBudget};
};

// The files of one recorded line. A compile for another arch may ask for a path that was not
// recorded. That path is looked up on this machine, within the line's own include folders.
class RecordedFiles : public FileSource {
 public:
  RecordedFiles(const v1::Request& request, RecordingFolder& folder, FileIndex& disk);

  absl::Status Add(const RecordedReads& reads);

  FileFacts Examine(const std::string& path) override;
  absl::StatusOr<std::string> Read(const std::string& path) override;

  // The first recorded content that could not be read. It explains the failure that follows.
  const absl::Status& damage() const { return damage_; }

 private:
  FileFacts ExamineDisk(const std::string& path);
  DiskFiles& Disk();

  const v1::Request& request_;
  RecordingFolder& folder_;
  FileIndex& index_;
  // Made when first needed.
  std::optional<ReadPolicy> policy_;
  std::optional<DiskFiles> disk_;
  std::vector<std::shared_ptr<const v1::LookupSet>> sets_;
  // These point into sets_.
  absl::flat_hash_map<std::string, const v1::Lookup*> lookups_;
  absl::Status damage_;
};

}  // namespace cubind
