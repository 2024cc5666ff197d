// A container's own daemon is killed when the container's first process ends. So the outermost
// process that has the shim waits, at its exit, until the daemon has written to its shared caches.
#pragma once

namespace cubind::shim {

enum class Flush {
  kNever,
  // The first process. Its standard error is the container's log, and so gets any failure.
  kAloud,
  // A child of an init that lacks the shim, or of another user's process.
  kQuietly,
  // The container's runtime has started it. That may be the first process of a container that
  // shares its pids, or only a probe, which must not wait.
  kIfOlderThanDaemon,
};

// Call it as the process starts.
Flush FlushAtExit();

// It is safe in a signal handler.
void AwaitSharedWrites(Flush flush);

}  // namespace cubind::shim
