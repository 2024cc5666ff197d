#include "server/compile/tenant_stores.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "common/base/paths.h"

namespace cubind {

std::string TenantBudgets::FolderOf(const Tenant& tenant) const {
  return JoinPath(folder, Digest::Of(tenant.name).Hex());
}

void TenantBudgets::MakeRoomFor(const Tenant& tenant,
                                const std::vector<std::string>& in_use) const {
  const std::string own = FolderOf(tenant);
  // As CacheFolder would make it, were the owner the first to write.
  std::error_code error;
  const std::string cache(cubind::FolderOf(folder));
  if (std::filesystem::create_directories(cache, error)) chmod(cache.c_str(), 0700);
  utimensat(AT_FDCWD, own.c_str(), nullptr, 0);

  std::vector<std::pair<int64_t, std::string>> unused;
  for (std::filesystem::directory_iterator next(folder, error);
       !error && next != std::filesystem::directory_iterator(); next.increment(error)) {
    const std::string& path = next->path().native();
    const std::optional<FileStamp> stamp = FileStamp::Of(path);
    if (stamp && path != own && Digest::FromHex(BaseNameOf(path)) &&
        std::find(in_use.begin(), in_use.end(), path) == in_use.end()) {
      unused.emplace_back(stamp->mtime_ns, path);
    }
  }
  std::sort(unused.rbegin(), unused.rend());
  for (; !unused.empty() && unused.size() + in_use.size() >= most_tenants; unused.pop_back()) {
    std::filesystem::remove_all(unused.back().second, error);
  }
}

}  // namespace cubind
