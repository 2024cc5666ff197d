#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "common/base/digest.h"
#include "cubind/v1/request.pb.h"

namespace cubind {

// Turns a request of an earlier job into the one that the present job would make. It learns the
// differences from the requests that both jobs have made.
class Rewriter {
 public:
  // The two must have the same signature.
  void Learn(const v1::Request& earlier, const v1::Request& present);

  // Empty if the present request cannot be told yet.
  std::optional<v1::Request> Rewrite(const v1::Request& earlier) const;

 private:
  using Replacements = std::map<std::string, std::string, std::less<>>;

  void LearnWord(const std::string& earlier, const std::string& present);
  std::string RewriteWord(const std::string& word) const;
  // The folder of the request's program if that was a temporary one, or else empty.
  std::string TemporaryFolderOf(const v1::Request& earlier) const;

  // By the earlier engine and toolkit: a present request. It supplies every field that is not the
  // program's.
  absl::flat_hash_map<std::string, v1::Request> settings_;
  // Whole options and paths, the leading folders of paths, archs, and first comments.
  Replacements words_;
  Replacements folders_;
  Replacements archs_;
  Replacements comments_;
  bool comments_changed_ = false;
  // In-memory headers that were edited, by the digest of their earlier content.
  absl::flat_hash_map<Digest, std::string> headers_;
  // Where the earlier job made a new folder for each program. One folder of the present job stands
  // in for all of them, because the daemon already knows what is in it.
  std::string temporary_parent_;
  std::string temporary_stand_in_;
};

}  // namespace cubind
