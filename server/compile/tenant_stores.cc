#include "server/compile/tenant_stores.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/base/paths.h"
#include "common/records/cache_folder.h"
#include "common/records/own_cache_folder.h"

namespace cubind {
namespace {

std::string FolderOfTenant(const CompilerOptions& options, const Tenant& tenant) {
  return JoinPath(TenantsFolderOf(options.cache_dir), Digest::Of(tenant.name).Hex());
}

void RemoveEmptyFolders(const std::string& top) {
  std::vector<std::string> paths = {top};
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator next(top, error), end; !error && next != end;
       next.increment(error)) {
    paths.push_back(next->path());
  }
  // A folder is listed before its content, and rmdir refuses all but an empty folder.
  for (; !paths.empty(); paths.pop_back()) rmdir(paths.back().c_str());
}

}  // namespace

CompilerOptions WithClaimedCacheFolder(CompilerOptions options) {
  if (const absl::Status status = ClaimOwnCacheFolder(options.cache_dir); !status.ok()) {
    spdlog::warn("{}. Until then, results are kept in memory and in shared caches only",
                 std::string(status.message()));
    options.cache_dir = kNoCacheFolder;
  }
  return options;
}

struct TenantStores::Budgets {
  static Budgets Of(const CompilerOptions& options, const Tenant& tenant) {
    if (tenant == Tenant()) {
      return {options.cache_dir, options.cache_size, options.memory_cache_size,
              options.read_only_caches};
    }
    const auto share = [](uint64_t given, uint64_t owners) {
      return given > 0 ? given : owners / 10;
    };
    Budgets budgets{FolderOfTenant(options, tenant),
                    share(options.tenant_cache_size, options.cache_size),
                    share(options.tenant_memory_cache_size, options.memory_cache_size)};
    std::ranges::copy_if(
        options.read_only_caches, std::back_inserter(budgets.public_caches),
        [](const std::string& cache) { return EveryoneCanRead(RecordsFolderOf(cache)); });
    return budgets;
  }

  uint64_t SequenceBytes() const { return std::min(disk_bytes / 16, uint64_t{128} << 20); }

  std::string folder;
  uint64_t disk_bytes;
  uint64_t memory_bytes;
  std::vector<std::string> read_only;
  std::vector<std::string> public_caches;
};

TenantStores::TenantStores(const CompilerOptions& options, const Tenant& tenant)
    : TenantStores(Budgets::Of(options, tenant)) {}

TenantStores::TenantStores(const Budgets& budgets)
    : memory_(budgets.memory_bytes),
      read_only_(budgets.read_only.begin(), budgets.read_only.end()),
      public_memory_(budgets.memory_bytes / 4),
      public_(budgets.public_caches.begin(), budgets.public_caches.end()),
      disk_(budgets.folder, budgets.disk_bytes - RecipeStore::BudgetWithin(budgets.disk_bytes) -
                                budgets.SequenceBytes()),
      recipes_(budgets.folder, RecipeStore::BudgetWithin(budgets.disk_bytes), budgets.read_only),
      sequences_(SequenceFolderOf(budgets.folder), budgets.SequenceBytes(), /*quiet=*/true) {}

std::vector<Tier> TenantStores::Tiers() {
  std::vector<Tier> tiers = {{v1::CACHE_TIER_MEMORY, &memory_}};
  // Read-only caches precede the cache folder, so that their records are not copied into it.
  for (ReadOnlyStore& store : read_only_) tiers.push_back({v1::CACHE_TIER_DISK, &store});
  tiers.push_back({v1::CACHE_TIER_DISK, &disk_});
  return tiers;
}

std::vector<Tier> TenantStores::PublicTiers() {
  if (public_.empty()) return {};
  std::vector<Tier> tiers = {{v1::CACHE_TIER_MEMORY, &public_memory_}};
  for (ReadOnlyStore& store : public_) tiers.push_back({v1::CACHE_TIER_DISK, &store});
  return tiers;
}

void TenantStores::AddUsage(v1::StatsReply& stats) const {
  stats.set_memory_cache_bytes(stats.memory_cache_bytes() + memory_.bytes());
  stats.set_disk_cache_bytes(stats.disk_cache_bytes() + disk_.bytes() + recipes_.bytes() +
                             sequences_.bytes());
  stats.set_evictions(stats.evictions() + disk_.evictions());
}

void MakeRoomForTenant(const CompilerOptions& options, const Tenant& tenant,
                       const std::vector<Tenant>& in_use) {
  const std::string own = FolderOfTenant(options, tenant);
  std::set<std::string> kept = {own};
  for (const Tenant& other : in_use) kept.insert(FolderOfTenant(options, other));
  std::error_code error;
  const std::string& cache = options.cache_dir;
  CacheFolder(TenantsFolderOf(cache)).MakeRoot();
  utimensat(AT_FDCWD, own.c_str(), nullptr, 0);

  std::vector<std::pair<int64_t, std::string>> unused;
  for (std::filesystem::directory_iterator next(TenantsFolderOf(cache), error);
       !error && next != std::filesystem::directory_iterator(); next.increment(error)) {
    const std::string& path = next->path().native();
    const std::optional<FileStamp> stamp = FileStamp::Of(path);
    if (stamp && !kept.contains(path) && Digest::FromHex(BaseNameOf(path))) {
      unused.emplace_back(stamp->mtime_ns, path);
    }
  }
  std::sort(unused.rbegin(), unused.rend());
  for (; !unused.empty() && unused.size() + in_use.size() >= options.max_tenants;
       unused.pop_back()) {
    Removal removal;
    RemoveRecords(unused.back().second, removal);
    RemoveEmptyFolders(unused.back().second);
  }
}

}  // namespace cubind
