#include "common/records/cache_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/records/envelope.h"
#include "common/records/records.h"

namespace cubind {
namespace {

// A Withdrawal is a digest and one sentence.
constexpr size_t kLargestWithdrawal = 1024;

// Enough of a regular file to tell what it is. Empty for a link, or a file that cannot be read.
std::optional<std::string> StartOfFile(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  std::string start(kLargestWithdrawal, '\0');
  const ssize_t count = file ? pread(file.get(), start.data(), start.size(), 0) : -1;
  if (count < 0) return std::nullopt;
  start.resize(count);
  return start;
}

// Whether TemporaryPathBeside could have made this name.
bool IsTemporaryName(absl::string_view name) {
  return absl::ConsumePrefix(&name, ".") && absl::ConsumeSuffix(&name, kTemporarySuffix) &&
         !name.empty() && name.size() <= 2 * sizeof(uint64_t) &&
         std::ranges::all_of(name, absl::ascii_isxdigit);
}

void ForEachFileIn(const std::string& root, const std::function<void(const std::string&)>& visit) {
  for (int first_byte = 0; first_byte < 256; ++first_byte) {
    std::error_code error;
    std::filesystem::directory_iterator files(absl::StrFormat("%s/v1/%02x", root, first_byte),
                                              error);
    for (; !error && files != std::filesystem::directory_iterator(); files.increment(error)) {
      visit(files->path().native());
    }
  }
}

// A daemon keeps the Withdrawals of all its tenants in one subfolder. A shared cache keeps them
// among its other records.
std::vector<CacheFolder> PlacesOfWithdrawals(const std::string& cache_folder) {
  std::vector<CacheFolder> places = {CacheFolder(WithdrawalFolderOf(cache_folder)),
                                     CacheFolder(cache_folder)};
  const std::string real = RealPath(cache_folder);
  const std::string daemons(FolderOf(FolderOf(real)));
  if (FolderOf(real) == TenantsFolderOf(daemons)) places.emplace_back(WithdrawalFolderOf(daemons));
  return places;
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
  if (rights_.Write(path, envelope).ok()) return absl::OkStatus();
  // Errors are ignored here, because the write that follows reports them.
  MakeRoot();
  rights_.MakeFolder(RecordsFolderOf(root_));
  rights_.MakeFolder(std::string(FolderOf(path)));
  return rights_.Write(path, envelope);
}

void CacheFolder::MakeRoot() const {
  const FileRights above{.folder_mode = 0755, .masked = true, .owner = rights_.owner};
  const size_t end = root_.find_last_not_of('/');
  for (size_t slash = 0; (slash = root_.find('/', slash + 1)) < end;) {
    above.MakeFolder(root_.substr(0, slash));
  }
  rights_.MakeFolder(root_);
}

void CacheFolder::ForEach(
    const std::function<void(const Digest& key, const FileStamp& stamp)>& visit) const {
  ForEachFileIn(root_, [&](const std::string& path) {
    const std::optional<Digest> key = Digest::FromHex(BaseNameOf(path));
    if (!key || path != PathOf(*key)) return;
    const std::optional<FileStamp> stamp = FileStamp::MaybeOutdated(path);
    if (stamp && S_ISREG(stamp->mode)) visit(*key, *stamp);
  });
}

CacheFolder::Content CacheFolder::ContentAt(const Digest& key) const {
  const std::optional<std::string> start = StartOfFile(PathOf(key));
  if (!start || !StartsLikeEnvelope(*start)) return Content::kForeign;
  v1::Withdrawal withdrawal;
  const bool withdraws = start->size() < kLargestWithdrawal &&
                         FromRecord(Unseal(key, *start).value_or(""), withdrawal);
  return withdraws ? Content::kWithdrawal : Content::kRecord;
}

void CacheFolder::RemoveAbandoned() const {
  const auto long_ago = std::chrono::system_clock::now().time_since_epoch() - std::chrono::hours(1);
  ForEachFileIn(root_, [&](const std::string& path) {
    if (!IsTemporaryName(BaseNameOf(path))) return;
    const std::optional<FileStamp> stamp = FileStamp::Of(path);
    if (!stamp || std::chrono::nanoseconds(stamp->mtime_ns) > long_ago) return;
    const std::optional<std::string> start = StartOfFile(path);
    if (start && StartsLikeEnvelope(*start)) unlink(path.c_str());
  });
}

void Removal::Remove(const std::string& path, uint64_t size) {
  if (unlink(path.c_str()) == 0) {
    ++files;
    bytes += size;
  } else if (errno != ENOENT) {
    const std::string cause = ErrnoText();
    failure.Update(InvalidRequest("cannot remove ", Quoted(path), ": ", cause));
  }
}

void RemoveRecords(const std::string& cache_folder, Removal& removal) {
  for (const std::string& root :
       {cache_folder, RecipeFolderOf(cache_folder), SequenceFolderOf(cache_folder)}) {
    const CacheFolder part(root);
    part.RemoveAbandoned();
    part.ForEach([&](const Digest& key, const FileStamp& stamp) {
      const std::string path = part.PathOf(key);
      if (part.ContentAt(key) == CacheFolder::Content::kRecord) removal.Remove(path, stamp.size);
    });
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
  for (const CacheFolder& folder : PlacesOfWithdrawals(cache_folder)) {
    const std::optional<std::string> start = StartOfFile(folder.PathOf(shortcut));
    if (!start) continue;
    // No other kind of record is stored under a shortcut's digest, so the name says enough.
    v1::Withdrawal withdrawal;
    if (!FromRecord(Unseal(shortcut, *start).value_or(""), withdrawal)) {
      withdrawal.set_reason("its record is damaged");
    }
    withdrawal.set_shortcut(shortcut.bytes());
    return withdrawal;
  }
  return std::nullopt;
}

std::vector<Digest> WithdrawnShortcuts(const std::string& cache_folder) {
  std::set<std::string> names;
  std::vector<Digest> shortcuts;
  for (const CacheFolder& folder : PlacesOfWithdrawals(cache_folder)) {
    folder.ForEach([&](const Digest& key, const FileStamp& stamp) {
      if (stamp.size >= kLargestWithdrawal) return;
      const CacheFolder::Content content = folder.ContentAt(key);
      const bool withdraws = folder.root() == cache_folder
                                 ? content == CacheFolder::Content::kWithdrawal
                                 : content != CacheFolder::Content::kForeign;
      if (withdraws && names.insert(key.bytes()).second) shortcuts.push_back(key);
    });
  }
  return shortcuts;
}

}  // namespace cubind
