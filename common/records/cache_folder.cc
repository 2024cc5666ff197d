#include "common/records/cache_folder.h"

#include <unistd.h>

#include <chrono>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "common/records/envelope.h"
#include "common/records/records.h"

namespace cubind {
namespace {

bool IsAbandoned(absl::string_view name, const FileStamp& stamp) {
  return absl::StartsWith(name, ".") && absl::EndsWith(name, kTemporarySuffix) &&
         std::chrono::nanoseconds(stamp.mtime_ns) + std::chrono::hours(1) <
             std::chrono::system_clock::now().time_since_epoch();
}

}  // namespace

std::string CacheFolder::PathOf(const Digest& key) const {
  const std::string hex = key.Hex();
  return absl::StrCat(root_, "/v1/", hex.substr(0, 2), "/", hex);
}

absl::StatusOr<std::string> CacheFolder::Read(const Digest& key) const {
  CUBIND_ASSIGN_OR_RETURN(const std::string envelope, ReadFile(PathOf(key)));
  return Unseal(key, envelope);
}

absl::Status CacheFolder::Write(const Digest& key, absl::string_view envelope) const {
  const std::string path = PathOf(key);
  if (WriteFileAtomically(path, envelope).ok()) return absl::OkStatus();
  // Errors are ignored here, because the write that follows reports them. Kernels can be secret, so
  // only the owner can read a new cache.
  std::error_code ignored;
  if (std::filesystem::create_directories(root_, ignored)) chmod(root_.c_str(), 0700);
  std::filesystem::create_directories(std::string(FolderOf(path)), ignored);
  return WriteFileAtomically(path, envelope);
}

void CacheFolder::ForEach(
    const std::function<void(const Digest& key, const FileStamp& stamp)>& visit) const {
  for (int first_byte = 0; first_byte < 256; ++first_byte) {
    std::error_code error;
    std::filesystem::directory_iterator files(absl::StrFormat("%s/v1/%02x", root_, first_byte),
                                              error);
    for (; !error && files != std::filesystem::directory_iterator(); files.increment(error)) {
      const std::string& path = files->path().native();
      const std::optional<FileStamp> stamp = FileStamp::MaybeOutdated(path);
      if (!stamp || !S_ISREG(stamp->mode)) continue;
      if (const std::optional<Digest> key = Digest::FromHex(BaseNameOf(path))) {
        visit(*key, *stamp);
      } else if (IsAbandoned(BaseNameOf(path), *stamp)) {
        unlink(path.c_str());
      }
    }
  }
}

std::optional<v1::Recipe> ReadRecipe(const CacheFolder& recipes, const Digest& entry_key) {
  const absl::StatusOr<std::string> record = recipes.Read(entry_key);
  v1::Recipe recipe;
  if (!record.ok() || !FromRecord(*record, recipe)) return std::nullopt;
  return recipe;
}

std::optional<v1::Withdrawal> ReadWithdrawal(const std::string& cache_folder,
                                             const Digest& shortcut) {
  const CacheFolder folder(WithdrawalFolderOf(cache_folder));
  v1::Withdrawal withdrawal;
  if (!FromRecord(folder.Read(shortcut).value_or(""), withdrawal)) return std::nullopt;
  return withdrawal;
}

}  // namespace cubind
