#pragma once

#include <optional>
#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/unique_fd.h"

namespace cubind {

// Maps files' stamps to their digests, for all of one user's processes on one machine, so that a
// new process need not read its headers again. It is a hash table of fixed size in a file, with no
// lock: each slot has a checksum, and a torn or overwritten slot is a miss. Not thread-safe.
class DigestMemo {
 public:
  // Where the user's table is. Empty if there is no private folder for it.
  static std::string UsualPath();

  // Opens the file when it is first needed.
  explicit DigestMemo(const std::string& path) : path_(path) {}

  std::optional<Digest> Find(const FileStamp& stamp);
  // The stamp must have been settled before the file was read.
  void Add(const FileStamp& stamp, const Digest& digest);

 private:
  // Empty if the table cannot be used for this stamp.
  std::optional<Digest> KeyOf(const FileStamp& stamp);

  const std::string& path_;
  std::optional<UniqueFd> file_;
};

}  // namespace cubind
