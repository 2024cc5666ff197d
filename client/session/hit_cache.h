#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/session/answerer.h"
#include "common/base/lru_cache.h"
#include "common/files/file_index.h"

namespace cubind {

// Replies that this process has received, so that a repeat needs no round trip. Each is served only
// while the files that it was made from, the toolkit's included, are as they were. Thread-safe.
class HitCache {
 public:
  explicit HitCache(uint64_t budget) : enabled_(budget > 0), replies_(budget) {}

  // Whether to set Request.client_caches. Find and Keep take only such requests.
  bool Covers(const v1::Request& request) const;

  std::optional<v1::Reply> Find(const v1::Request& request, FileIndex& files);

  // Takes the reads out of `reply`. `readable` is null for the user's own daemon, whose toolkit's
  // files can be checked. From any other, a reply is kept only if it depends on nothing but a
  // toolkit's digest and the files that it may read.
  void Keep(const v1::Request& request, v1::Reply& reply, const Answerer& answerer,
            FileSource* readable);

 private:
  struct Kept {
    v1::Reply reply;
    // Its set is apart, since many replies share one.
    v1::Reads reads;
    LookupSetCache::Pointer set;
    std::vector<std::pair<std::string, FileStamp>> toolkit_files;
  };

  const bool enabled_;
  // By the request's bytes.
  LruCache<std::string, Kept> replies_;
};

}  // namespace cubind
