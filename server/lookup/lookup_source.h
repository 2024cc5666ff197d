#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "common/files/file_index.h"
#include "common/plan/outcome.h"
#include "common/plan/plan.h"
#include "server/lookup/caller.h"

namespace cubind {

// The files behind the paths of one Plan: the toolkit's, read here, and the client's, asked for.
// Each method costs one round trip at most, and none if only the toolkit is concerned; FirstMatch
// costs a second when the client has to be sent a set. Reading the clock costs one more, once.
class LookupSource {
 public:
  LookupSource(const Plan& plan, Caller& caller, FileIndex& toolkit_files, uint64_t size_limit)
      : plan_(plan),
        locations_(plan.locations),
        caller_(caller),
        toolkit_files_(toolkit_files),
        size_limit_(size_limit) {}

  // The position of a set whose Lookups these files give, if there is one.
  absl::StatusOr<std::optional<size_t>> FirstMatch(const std::vector<SetPtr>& sets);

  // What is at each path, in the form of an Answer but with the path filled in.
  absl::StatusOr<std::vector<v1::Lookup>> Examine(const std::vector<std::string>& paths);

  // Each file's content, or nothing for one that can no longer be read. Not checked.
  absl::StatusOr<std::vector<std::string>> Read(const std::vector<std::string>& paths);

  // Whether `path` is a file of common/files/clock.h.
  bool IsClock(absl::string_view path) const;

  const Plan& plan() const { return plan_; }
  const Locations& locations() const { return locations_; }

 private:
  v1::Question NewQuestion() const;
  bool ClimbsFromSymlink(const std::string& path);
  FileFacts ExamineToolkit(FileIndex::Scan& scan, const std::string& path);
  std::string ReadToolkit(const std::string& path);
  // Empty unless IsClock(path).
  std::optional<std::string> ReadClock(absl::string_view path);
  // The client's local time, in seconds since 1970, as it was when first asked for.
  time_t Now();

  const Plan& plan_;
  const Locations& locations_;
  Caller& caller_;
  FileIndex& toolkit_files_;
  const uint64_t size_limit_;
  // nvcc's and gcc's paths climb out of the same few folders.
  absl::flat_hash_map<std::string, bool> is_symlink_;
  std::optional<time_t> now_;
};

}  // namespace cubind
