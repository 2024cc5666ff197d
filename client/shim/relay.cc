#include "client/shim/relay.h"

#include <charconv>
#include <chrono>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "client/shim/library.h"
#include "client/shim/table_lock.h"
#include "client/shim/variables.h"

namespace cubind::shim {
namespace {

Result Failed(Error error) { return {.error = std::move(error)}; }

// The daemon would serve these, but not as the program's own NVRTC does.
std::optional<Error> WhyOnlyInProcess(const Request& request) {
  // Only some releases read it, and they do not say how they split it.
  if (const char* flags = std::getenv("NVRTC_APPEND_FLAGS"); flags != nullptr && *flags != '\0') {
    return Error{ErrorKind::kInvalidRequest,
                 "NVRTC_APPEND_FLAGS is set; unset it, and give its options in the program"};
  }
  for (const std::string& option : request.options) {
    if (option == "-pch" || option == "--pch") {
      return Error{ErrorKind::kInvalidRequest,
                   "precompiled headers belong to one process; remove the option " + option};
    }
  }
  return std::nullopt;
}

// `13` for NVRTC 13.0, or empty.
std::string MajorVersionOf(const std::string& library) {
  int major = 0;
  int minor = 0;
  const bool known = Library(library.c_str()).Call("nvrtcVersion", &major, &minor) == 0;
  return known ? std::to_string(major) : "";
}

ClientOptions OptionsFromEnvironment() {
  constexpr double kDay = 86400;
  ClientOptions options;
  if (const char* text = std::getenv(kSilenceVariable); text != nullptr && *text != '\0') {
    double seconds = 0;
    const char* end = text + std::strlen(text);
    if (std::from_chars(text, end, seconds).ptr == end && seconds >= 0.001 && seconds <= kDay) {
      options.silence_limit = std::chrono::milliseconds(std::llround(1000 * seconds));
    } else {
      std::fprintf(stderr, "cubind: ignoring %s, which must be a number of seconds such as 2.5\n",
                   kSilenceVariable);
    }
  }
  return options;
}

}  // namespace

Relay::Relay() : client_(OptionsFromEnvironment()) {}

Result Relay::Compile(const Job& job, const IsCancelled& is_cancelled) {
  if (std::optional<Error> reason = WhyOnlyInProcess(job.request)) return Failed(*reason);
  if (!policy_.ShouldAskDaemon()) {
    return Failed({ErrorKind::kUnavailable, "the daemon failed a moment ago"});
  }
  Result result = Send(job, is_cancelled);
  if (result.error && result.error->kind == ErrorKind::kInvalidRequest) {
    // A daemon that was restarted has forgotten the toolkits that it was told of.
    Unpin(job.library);
    result = Send(job, is_cancelled);
  }
  if (!result.error || !FallbackPolicy::Covers(result.error->kind)) policy_.DaemonAnswered();
  return result;
}

Result Relay::Send(const Job& job, const IsCancelled& is_cancelled) {
  Expected<std::string> pin = PinFor(job.library);
  if (!pin) return Failed(pin.error());
  Request request = job.request;
  request.toolkit = *std::move(pin);
  request.verbatim = true;
  // All at once: by the time that the program reads one, the daemon or a header may be gone.
  request.extra_outputs = {Format::kCubin, Format::kPtx, Format::kLtoIr};
  request.omit_image = true;
  if (!is_cancelled) return client_.Compile(request);

  PendingResult pending = client_.CompileAsync(std::move(request));
  while (!pending.WaitFor(std::chrono::milliseconds(5))) {
    if (is_cancelled()) return Failed({ErrorKind::kCancelled, "the flow callback cancelled it"});
  }
  return pending.Get();
}

Expected<std::string> Relay::PinFor(const std::string& library) {
  if (const auto lock = LockTables(); pins_.contains(library)) return pins_.at(library);
  const Expected<ToolkitInfo> toolkit = client_.MatchToolkit(library);
  std::string pin = toolkit ? toolkit->digest : "";
  if (!toolkit) {
    Error error = toolkit.error();
    if (error.kind != ErrorKind::kInvalidRequest) return error;
    if (IsSwitchedOn(kAnyToolkitVariable)) pin = MajorVersionOf(library);
    if (pin.empty()) {
      // Unavailable, because it will be so for the next job too.
      return Error{ErrorKind::kUnavailable,
                   error.message + "; --any-toolkit or " + kAnyToolkitVariable +
                       "=1 accepts another NVRTC of the same major version"};
    }
  }
  const auto lock = LockTables();
  return pins_[library] = pin;
}

void Relay::Unpin(const std::string& library) {
  const auto lock = LockTables();
  pins_.erase(library);
}

}  // namespace cubind::shim
