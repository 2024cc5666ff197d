#include "server/rpc/listeners.h"

#include <charconv>
#include <thread>

#include "common/base/files.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "server/rpc/exposure.h"

namespace cubind {
namespace {

absl::StatusOr<std::vector<Address>> AddressesOf(const DaemonOptions& options) {
  std::vector<std::string> texts = options.listen;
  if (const std::string given = GetEnv("CUBIND_ADDRESS"); texts.empty() && !given.empty()) {
    if (given.find(',') != std::string::npos && !given.starts_with("unix:")) {
      return InvalidRequest(
          "CUBIND_ADDRESS lists several daemons; say where this one is with --listen");
    }
    texts.push_back(given);
  }
  std::vector<Address> addresses;
  for (const std::string& text : texts) {
    CUBIND_ASSIGN_OR_RETURN(addresses.emplace_back(), Address::Parse(text));
  }
  if (addresses.empty()) {
    CUBIND_ASSIGN_OR_RETURN(addresses.emplace_back(), PerUserAddress());
  }
  return addresses;
}

// A daemon that holds the path but does not answer is starting, or has just been told to stop.
absl::StatusOr<std::unique_ptr<UnixListener>> AwaitClaim(const std::string& path) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (std::chrono::steady_clock::now() < deadline) {
    CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<UnixListener> listener, UnixListener::Claim(path));
    if (listener != nullptr) return listener;
    if (SocketAnswers(path)) {
      return absl::AlreadyExistsError(absl::StrCat("another daemon listens on ", Quoted(path),
                                                   "; end it with 'cubin stop', or use --listen"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return Unavailable("another daemon holds ", Quoted(path), " but does not answer there; end it");
}

}  // namespace

absl::StatusOr<Listeners> ClaimListeners(const DaemonOptions& options) {
  Listeners listeners;
  const std::string& mode = options.socket_mode;
  const auto [end, error] =
      std::from_chars(mode.data(), mode.data() + mode.size(), listeners.socket_mode, 8);
  if (error != std::errc() || end != mode.data() + mode.size() || listeners.socket_mode > 0777) {
    return InvalidRequest("--socket-mode: ", Quoted(mode), " is not a mode such as 660");
  }
  CUBIND_ASSIGN_OR_RETURN(listeners.addresses, AddressesOf(options));
  CUBIND_RETURN_IF_ERROR(CheckExposure(options, listeners.addresses));
  for (Address& address : listeners.addresses) {
    if (!address.is_unix()) continue;
    address.path = FromWorkingFolder(address.path);
    CUBIND_ASSIGN_OR_RETURN(listeners.sockets.emplace_back(), AwaitClaim(address.path));
  }
  return listeners;
}

}  // namespace cubind
