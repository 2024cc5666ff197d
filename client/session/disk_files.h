#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "client/session/file_source.h"
#include "client/session/read_policy.h"

namespace cubind {

// The real file system. It remembers what it has seen, so make a new one for each Question.
class DiskFiles final : public FileSource {
 public:
  // A null `policy` allows every path.
  DiskFiles(FileIndex& index, uint64_t size_limit, const ReadPolicy* policy)
      : scan_(index, size_limit), size_limit_(size_limit), policy_(policy) {}

  FileFacts Examine(const std::string& path) override;
  absl::StatusOr<std::string> Read(const std::string& path) override;

 private:
  // As RealPath, but resolves each folder once.
  std::string Resolve(const std::string& path, bool is_symlink);

  FileIndex::Scan scan_;
  const uint64_t size_limit_;
  const ReadPolicy* const policy_;
  absl::flat_hash_map<std::string, std::string> real_folders_;
};

}  // namespace cubind
