// Records are laid out as in a cache folder, so `cubin cache` and `cubin export` work on it. A
// lease is the file `leases/KEY`, made with O_EXCL. It holds a token, and its mtime is when it was
// last renewed. Nothing is ever locked, so a daemon that dies blocks the others for one lease's
// lifetime at most.
#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <optional>
#include <random>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/records/cache_folder.h"
#include "server/store/remote/remote_backend.h"
#include "server/store/remote/team_folder.h"

namespace cubind {
namespace {

std::chrono::nanoseconds LastChangeOf(const UniqueFd& file) {
  struct stat status {};
  fstat(file.get(), &status);
  return std::chrono::seconds(status.st_mtim.tv_sec) +
         std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

std::chrono::nanoseconds AgeOnOurClock(const UniqueFd& file) {
  return std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - LastChangeOf(file));
}

class FolderBackend final : public RemoteBackend {
 public:
  explicit FolderBackend(const Location& location)
      : files_(location.path), records_(location.path), read_only_(location.read_only) {}

  absl::StatusOr<Blob> Get(const Digest& key, uint64_t limit, TransferDeadline& deadline) override {
    CUBIND_ASSIGN_OR_RETURN(const UniqueFd file, files_.Open(records_.PathOf(key)));
    if (!file && read_only_ && !FileStamp::Of(files_.root())) {
      return Unavailable("there is no folder ", Quoted(files_.root()));
    }
    if (!file) return Blob{};
    // Pruning goes by mtime. Setting it once an hour is enough, and spares the file server.
    if (!read_only_ && AgeOnOurClock(file) > std::chrono::hours(1)) futimens(file.get(), nullptr);
    CUBIND_ASSIGN_OR_RETURN(std::string bytes, TeamFolder::ReadAll(file, limit, deadline));
    return Blob{.bytes = std::move(bytes)};
  }

  absl::StatusOr<Blob> GetWithdrawal(const Digest& key, uint64_t limit,
                                     TransferDeadline& deadline) override {
    CUBIND_ASSIGN_OR_RETURN(Blob blob, Get(key, limit, deadline));
    const absl::StatusOr<UniqueFd> file =
        files_.Open(CacheFolder(WithdrawalFolderOf(files_.root())).PathOf(key));
    if (blob.bytes || !file.ok() || !*file) return blob;
    CUBIND_ASSIGN_OR_RETURN(blob.bytes, TeamFolder::ReadAll(*file, limit, deadline));
    return blob;
  }

  absl::StatusOr<bool> KeepsStrangersOut(const Digest& key,
                                         TransferDeadline& /*deadline*/) override {
    return !StrangersCanWrite(records_.root(), records_.PathOf(key));
  }

  absl::StatusOr<bool> HidesFromStrangers() override {
    const std::optional<FileStamp> root = FileStamp::Of(records_.root());
    return root && (root->mode & S_IRWXO) == 0;
  }

  // A file system has no conditional write, so the writer compares under a brief lease of its own.
  absl::StatusOr<bool> Put(const Digest& key, const std::string& bytes, const Blob* replaces,
                           TransferDeadline& deadline) override {
    std::optional<Claim> lock;
    const absl::Cleanup unlock = [&] {
      if (lock) Release(*lock, deadline).IgnoreError();
    };
    if (replaces != nullptr) {
      lock = {Digest::Of(key.view()), absl::StrCat(std::random_device()()),
              std::chrono::seconds(5)};
      if (Lease(*lock, deadline).value_or(lock->token) != lock->token) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        return false;
      }
      constexpr uint64_t kLargestCompared = 1 << 20;
      if (Get(key, kLargestCompared, deadline).value_or(*replaces).bytes != replaces->bytes) {
        return false;
      }
    }
    CUBIND_RETURN_IF_ERROR(files_.Replace(records_.PathOf(key), bytes, deadline));
    return true;
  }

  bool has_leases() const override { return true; }

  absl::StatusOr<std::string> Lease(const Claim& claim, TransferDeadline& deadline) override {
    const std::string path = LeasePath(claim);
    while (!deadline.passed()) {
      CUBIND_ASSIGN_OR_RETURN(const UniqueFd made, files_.Create(path));
      if (made && WriteAll(made.get(), claim.token)) return claim.token;
      if (made) {
        const std::string cause = ErrnoText();
        unlink(path.c_str());
        return Unavailable("cannot write ", Quoted(path), ": ", cause);
      }
      CUBIND_ASSIGN_OR_RETURN(std::string holder, HolderAt(path, claim, deadline));
      if (holder == claim.token) utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
      if (!holder.empty()) return holder;
      CUBIND_ASSIGN_OR_RETURN(holder, RemoveExpired(path, claim, deadline));
      if (!holder.empty()) return holder;
    }
    return deadline.Error();
  }

  absl::StatusOr<std::string> Holder(const Claim& claim, TransferDeadline& deadline) override {
    return HolderAt(LeasePath(claim), claim, deadline);
  }

  absl::StatusOr<std::string> Release(const Claim& claim, TransferDeadline& deadline) override {
    CUBIND_ASSIGN_OR_RETURN(const std::string holder, Holder(claim, deadline));
    if (holder == claim.token) unlink(LeasePath(claim).c_str());
    return "";
  }

 private:
  std::string LeasePath(const Claim& claim) const {
    return absl::StrCat(files_.root(), "/leases/", claim.key.Hex());
  }

  // Machines' clocks differ, so a lease that looks expired is checked against the file server's
  // clock, which is read from the mtime of a new file.
  absl::StatusOr<bool> HasExpired(const UniqueFd& file, const Claim& claim) const {
    if (AgeOnOurClock(file) < claim.lifetime) return false;
    const std::string path = TemporaryPathBeside(LeasePath(claim));
    CUBIND_ASSIGN_OR_RETURN(const UniqueFd now, files_.Create(path));
    const std::chrono::nanoseconds age = LastChangeOf(now) - LastChangeOf(file);
    unlink(path.c_str());
    return std::chrono::abs(age) >= claim.lifetime;
  }

  // Empty if the file is absent or has expired.
  absl::StatusOr<std::string> HolderAt(const std::string& path, const Claim& claim,
                                       TransferDeadline& deadline) const {
    constexpr uint64_t kLongestToken = 256;
    constexpr int kReads = 3;
    for (int reads = 0; reads < kReads; ++reads) {
      CUBIND_ASSIGN_OR_RETURN(const UniqueFd file, files_.Open(path));
      if (!file) return "";
      CUBIND_ASSIGN_OR_RETURN(const bool expired, HasExpired(file, claim));
      if (expired) return "";
      std::string token = TeamFolder::ReadAll(file, kLongestToken, deadline).value_or("");
      if (!token.empty()) return token;
      // The holder has created the file, and is about to write its token.
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    return "unknown";
  }

  // Two daemons that both saw a lease expire must not remove each other's new lease. So only the
  // daemon that creates `KEY.takeover` may remove the lease, after checking it again. Returns the
  // holder's token if the lease turns out to be live.
  absl::StatusOr<std::string> RemoveExpired(const std::string& path, const Claim& claim,
                                            TransferDeadline& deadline) const {
    if (struct stat status{}; lstat(path.c_str(), &status) != 0) return "";
    const std::string takeover = path + ".takeover";
    CUBIND_ASSIGN_OR_RETURN(const UniqueFd made, files_.Create(takeover));
    if (!made) {
      // A takeover is brief, so an older takeover file was left by a daemon that died.
      const Claim brief{claim.key, claim.token, std::chrono::milliseconds(1500)};
      CUBIND_ASSIGN_OR_RETURN(const std::string rival, HolderAt(takeover, brief, deadline));
      if (rival.empty() && FileStamp::Of(takeover)) remove(takeover.c_str());
      return "";
    }
    absl::StatusOr<std::string> holder = HolderAt(path, claim, deadline);
    if (holder.ok() && holder->empty() && remove(path.c_str()) != 0 && errno != ENOENT) {
      const std::string cause = ErrnoText();
      holder = Unavailable("cannot remove ", Quoted(path), ": ", cause);
    }
    unlink(takeover.c_str());
    return holder;
  }

  const TeamFolder files_;
  const CacheFolder records_;
  const bool read_only_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RemoteBackend>> OpenFolder(const Location& location) {
  return std::make_unique<FolderBackend>(location);
}

}  // namespace cubind
