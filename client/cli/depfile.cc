#include "client/cli/depfile.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/session/session.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/files/mounts.h"

namespace cubind {
namespace {

absl::StatusOr<std::string> EscapedForMake(const std::string& path) {
  if (path.find_first_of("\n\r\t") != std::string::npos) {
    return InvalidRequest("a depfile cannot name ", Quoted(path),
                          ", which has a line end or a tab in it; rename it");
  }
  return absl::StrReplaceAll(path, {{" ", "\\ "}, {"#", "\\#"}, {"$", "$$"}, {":", "\\:"}});
}

}  // namespace

std::vector<std::string> FilesRead(const v1::Reply& reply) {
  const std::string folder = AbsolutePath("");
  std::set<std::string> files;
  for (const v1::Reads& reads : reply.reads()) {
    for (const v1::Lookup& lookup : reads.lookups().set().client()) {
      if (lookup.kind() != v1::Lookup::KIND_FILE) continue;
      std::string path = ClientPath(reads.mounts(), folder, lookup.path());
      // Build tools remove `..` without reading the disk, which gives the wrong path after a
      // symlink.
      if (absl::StrContains(path, "/../")) {
        path = JoinPath(RealPath(std::string(FolderOf(path))), BaseNameOf(path));
      }
      files.insert(std::move(path));
    }
  }
  return {files.begin(), files.end()};
}

absl::StatusOr<std::string> DepfileText(const std::string& output,
                                        const std::vector<std::string>& inputs) {
  CUBIND_ASSIGN_OR_RETURN(std::string text, EscapedForMake(output));
  text += ":";
  for (const std::string& input : inputs) {
    CUBIND_ASSIGN_OR_RETURN(const std::string escaped, EscapedForMake(input));
    absl::StrAppend(&text, " \\\n  ", escaped);
  }
  return text + "\n";
}

}  // namespace cubind
