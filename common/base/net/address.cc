#include "common/base/net/address.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include <cerrno>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/text.h"

namespace cubind {
namespace {

// Makes `folder` if need be, and checks that nobody else can put a socket in it.
absl::Status EnsurePrivateFolder(const std::string& folder) {
  struct stat status {};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &status) != 0) {
    const std::string cause = ErrnoText();
    return Unavailable("cannot make the socket folder ", Quoted(folder), ": ", cause,
                       "; set XDG_RUNTIME_DIR to a folder of your own");
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    return Unauthorized(
        "the socket folder ", Quoted(folder),
        " must be a folder of yours with mode 700; remove it or set XDG_RUNTIME_DIR");
  }
  return absl::OkStatus();
}

std::string DaemonScope() {
  utsname machine{};
  uname(&machine);
  // A daemon takes a client in another pid namespace for a stranger.
  const auto name_of = [](const char* link) {
    return FileStamp::Of(link).value_or(FileStamp()).inode;
  };
  const std::string scope = absl::StrCat(
      machine.nodename, "\n", name_of("/proc/self/ns/mnt"), "\n", name_of("/proc/self/ns/pid"),
      "\n", GetEnv("SLURM_JOB_ID"), "\n", GetEnv("XDG_RUNTIME_DIR"), "\n", DefaultCacheFolder(),
      "\n", GetEnv("CUBIND_SHARED_CACHE"), "\n", GetEnv("CUBIND_SIGNING_KEY_FILE"), "\n",
      GetEnv("CUBIND_CONFIG"), "\n", GetEnv("CUBIND_TOOLKIT"), GetEnv("CUBIND_READ_ONLY_CACHE"));
  return absl::StrCat(CUBIND_VERSION, "-", Digest::Of(scope).Hex().substr(0, 10));
}

}  // namespace

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  Address address;
  absl::string_view rest = text;
  if (absl::ConsumePrefix(&rest, "unix:")) {
    if (absl::StartsWith(rest, "///")) rest.remove_prefix(2);
    address.path = std::string(rest);
    if (address.is_unix()) return address;
  } else if (const size_t colon = rest.rfind(':'); colon != absl::string_view::npos) {
    address.host =
        std::string(absl::StripSuffix(absl::StripPrefix(rest.substr(0, colon), "["), "]"));
    if (!address.host.empty() && absl::SimpleAtoi(rest.substr(colon + 1), &address.port) &&
        address.port >= 0 && address.port <= 65535) {
      return address;
    }
  }
  return InvalidRequest(Quoted(text), " is not an address; write unix:PATH or HOST:PORT");
}

std::string Address::ToString() const {
  if (is_unix()) return absl::StrCat("unix:", path);
  if (absl::StrContains(host, ':')) return absl::StrCat("[", host, "]:", port);
  return absl::StrCat(host, ":", port);
}

std::string StateFolder() {
  const std::string given = GetEnv("CUBIND_STATE_DIR");
  const std::string folder = absl::StrCat(given, "/cubind-", geteuid());
  return absl::StartsWith(given, "/") && EnsurePrivateFolder(folder).ok() ? folder : "";
}

absl::StatusOr<std::string> PerUserFolder() {
  if (std::string state = StateFolder(); !state.empty()) return state;
  const std::string runtime = GetEnv("XDG_RUNTIME_DIR");
  std::string folder = JoinPath(runtime, "cubind");
  // Batch jobs often inherit an XDG_RUNTIME_DIR that exists only on the login node.
  if (!absl::StartsWith(runtime, "/") || !EnsurePrivateFolder(folder).ok()) {
    // Not TMPDIR, which differs between a user's jobs. A container with a read-only root still has
    // /dev/shm.
    folder = absl::StrCat(access("/tmp", W_OK) == 0 ? "/tmp" : "/dev/shm", "/cubind-", geteuid());
    CUBIND_RETURN_IF_ERROR(EnsurePrivateFolder(folder));
  }
  return folder;
}

absl::StatusOr<Address> PerUserAddress() {
  CUBIND_ASSIGN_OR_RETURN(const std::string folder, PerUserFolder());
  return Address{.path = absl::StrCat(folder, "/", DaemonScope(), ".sock")};
}

std::string DefaultCacheFolder() {
  if (std::string given = GetEnv("CUBIND_CACHE_DIR"); !given.empty()) return given;
  if (const std::string state = StateFolder(); !state.empty()) return state + "/cache";
  if (const std::string base = GetEnv("XDG_CACHE_HOME"); !base.empty()) return base + "/cubind";
  if (const std::string home = GetEnv("HOME"); !home.empty()) return home + "/.cache/cubind";
  // Sockets go into this folder too, and it is refused for them unless it was made private.
  const std::string folder = absl::StrCat("/tmp/cubind-", geteuid());
  EnsurePrivateFolder(folder).IgnoreError();
  return folder + "/cache";
}

UnixSocketName::UnixSocketName(const std::string& path) {
  std::string name = path;
  if (name.size() >= sizeof address_.sun_path) {
    folder_ = UniqueFd(open(std::string(FolderOf(path)).c_str(), O_PATH | O_CLOEXEC));
    name = absl::StrCat("/proc/self/fd/", folder_.get(), "/", BaseNameOf(path));
  }
  address_.sun_family = AF_UNIX;
  name.copy(address_.sun_path, sizeof address_.sun_path - 1);
}

}  // namespace cubind
