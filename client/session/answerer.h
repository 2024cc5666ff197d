#pragma once

#include <string>
#include <utility>
#include <vector>

#include "client/session/disk_files.h"
#include "common/base/lru_cache.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

// Lookup sets, by the digest that the daemon gave them.
using LookupSetCache = LruCache<std::string, v1::LookupSet>;

// About how much memory a parsed set takes.
uint64_t HeldBytes(const v1::LookupSet& set);

// Answers the Questions of one request.
class Answerer {
 public:
  Answerer(LookupSetCache& sets, absl::string_view working_directory)
      : sets_(sets), working_directory_(working_directory) {}

  // Takes the sets out of `question`. Candidates are checked through `file_cache`, if there is one.
  v1::Answer Answer(v1::Question& question, FileSource& files,
                    BatchFileCache* file_cache = nullptr);

  // Puts back the sets that the daemon left out of Reply.reads.
  void CompleteReads(v1::Reply& reply) const;

  // Takes the set out of `candidate`, or finds it by its digest. Null if it is not known.
  LookupSetCache::Pointer SetOf(v1::Candidate& candidate) const;

 private:
  LookupSetCache& sets_;
  const absl::string_view working_directory_;
  // The sets that matched, held here because the cache may drop them before the reply comes.
  std::vector<std::pair<std::string, LookupSetCache::Pointer>> matched_;
};

}  // namespace cubind
