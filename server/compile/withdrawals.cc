#include "server/compile/withdrawals.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/plan/key.h"
#include "common/records/cache_folder.h"
#include "common/records/envelope.h"
#include "common/records/own_cache_folder.h"

namespace cubind {

Digest ShortcutDigest(const Tool& tool) {
  return KeyWriter("cubind shortcut 1")
      .Add("engine", tool.engine)
      .Add("tool", tool.digest.view())
      .Add("version", CUBIND_VERSION)
      .Finish();
}

void Withdrawals::Open() {
  CacheFolder(WithdrawalFolderOf(cache_folder_))
      .ForEach([&](const Digest& shortcut, const FileStamp&) {
        if (const auto withdrawal = ReadWithdrawal(cache_folder_, shortcut))
          Add(shortcut, *withdrawal);
      });
}

bool Withdrawals::Contains(absl::string_view shortcut) {
  const std::optional<Digest> digest = Digest::FromBytes(shortcut);
  if (!digest) return false;
  const Clock::time_point now = Clock::now();
  {
    MutexLock lock(mutex_);
    if (withdrawn_.contains(*digest)) return true;
    const auto trusted = trusted_until_.find(*digest);
    if (trusted != trusted_until_.end() && now < trusted->second) return false;
  }
  if (const std::optional<v1::Withdrawal> withdrawal = Find(*digest)) Add(*digest, *withdrawal);
  MutexLock lock(mutex_);
  absl::erase_if(trusted_until_, [&](const auto& trusted) { return trusted.second <= now; });
  trusted_until_[*digest] = Clock::now() + recheck_;
  return withdrawn_.contains(*digest);
}

std::optional<v1::Withdrawal> Withdrawals::Find(const Digest& shortcut) {
  if (auto withdrawal = ReadWithdrawal(cache_folder_, shortcut)) return withdrawal;
  for (const std::string& cache : read_only_caches_) {
    if (auto withdrawal = ReadWithdrawal(cache, shortcut)) return withdrawal;
  }
  return shared_.FindWithdrawal(shortcut);
}

void Withdrawals::Withdraw(const Digest& shortcut, const std::string& reason) {
  v1::Withdrawal withdrawal;
  withdrawal.set_shortcut(shortcut.bytes());
  withdrawal.set_reason(reason);
  Add(shortcut, withdrawal);
  // Not left to the background thread, since the daemon may be about to stop.
  shared_.KeepWithdrawal(shortcut, ToRecord(withdrawal));
}

void Withdrawals::Add(const Digest& shortcut, const v1::Withdrawal& withdrawal) {
  const std::string record = ToRecord(withdrawal);
  {
    MutexLock lock(mutex_);
    if (!withdrawn_.try_emplace(shortcut, record).second) return;
    if (!thread_.joinable()) {
      thread_ = std::jthread([this](const std::stop_token& stop) { KeepInSharedCaches(stop); });
    }
  }
  spdlog::error("results of prefix reuse are withdrawn, and will be compiled again without it: {}",
                Quoted(withdrawal.reason()));
  // A Withdrawal holds no secret, and whoever can read the Entries must be able to read it.
  const CacheFolder folder(WithdrawalFolderOf(cache_folder_), FileRights::Like(0755));
  if (folder.Read(shortcut).ok() || cache_folder_ == kNoCacheFolder) return;
  const absl::Status written = folder.Write(shortcut, Seal(shortcut, record));
  if (!written.ok()) {
    spdlog::error("{}; clear the cache folder before the daemon restarts",
                  std::string(written.message()));
  }
}

// A shared cache may have been down, and may evict a Withdrawal before the Entries that it covers.
void Withdrawals::KeepInSharedCaches(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (!stop.stop_requested()) {
    const auto records = withdrawn_;
    mutex_.unlock();
    for (const auto& [shortcut, record] : records) shared_.KeepWithdrawal(shortcut, record);
    mutex_.lock();
    wake_.wait_for(mutex_, stop, recheck_, [] { return false; });
  }
}

size_t Withdrawals::size() const {
  MutexLock lock(mutex_);
  return withdrawn_.size();
}

}  // namespace cubind
