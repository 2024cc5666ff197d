#include "common/cuda/toolkit_digest.h"

#include <fcntl.h>

#include <cerrno>

#include "common/records/cache_folder.h"
#include "common/records/envelope.h"
#include "common/base/text.h"
#include "common/base/unique_fd.h"

namespace cubind {
namespace {

// Names both files as they are now. Empty if their stamps cannot vouch for them.
std::optional<Digest> KeyOfStamps(const ToolkitFiles& files) {
  Hasher hasher;
  for (const std::string& path : {files.nvrtc, files.builtins}) {
    const std::optional<FileStamp> stamp = FileStamp::Of(path);
    if (!stamp || !stamp->Settled()) return std::nullopt;
    hasher.Add(absl::StrCat(stamp->device, " ", stamp->inode, " ", stamp->size, " ",
                            stamp->mtime_ns, " ", stamp->ctime_ns, "\n"));
  }
  return hasher.Finish();
}

}  // namespace

absl::StatusOr<Digest> DigestOfFile(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  Hasher hasher;
  std::string buffer(size_t{256} << 10, '\0');
  while (fd) {
    const ssize_t count = read(fd.get(), buffer.data(), buffer.size());
    if (count == 0) return hasher.Finish();
    if (count < 0 && errno != EINTR) break;
    if (count > 0) hasher.Add({buffer.data(), static_cast<size_t>(count)});
  }
  const std::string cause = ErrnoText();
  return Unavailable("cannot read ", Quoted(path), ": ", cause);
}

absl::StatusOr<Digest> ToolkitDigest(const ToolkitFiles& files) {
  CUBIND_ASSIGN_OR_RETURN(const Digest library, DigestOfFile(files.nvrtc));
  CUBIND_ASSIGN_OR_RETURN(const Digest builtins, DigestOfFile(files.builtins));
  return Hasher().Add(library.view()).Add(builtins.view()).Finish();
}

absl::StatusOr<Digest> RememberedToolkitDigest(const ToolkitFiles& files,
                                               const std::string& cache_folder) {
  const std::optional<Digest> key = KeyOfStamps(files);
  if (!key) return ToolkitDigest(files);
  const CacheFolder folder(cache_folder + "/toolkits");
  const std::string record = Unseal(*key, ReadFile(folder.PathOf(*key)).value_or("")).value_or("");
  if (const std::optional<Digest> known = Digest::FromBytes(record)) return *known;

  CUBIND_ASSIGN_OR_RETURN(const Digest digest, ToolkitDigest(files));
  // A folder that cannot be written costs only time.
  if (KeyOfStamps(files) == key) folder.Write(*key, Seal(*key, digest.view())).IgnoreError();
  return digest;
}

}  // namespace cubind
