#pragma once

namespace cubind {

// Undoes what this process has inherited from the job that happened to start it, so that later jobs
// do not suffer from it: CPU affinity, NUMA policy, priorities, soft limits, the OOM score, the
// umask, and a TMPDIR that may vanish with the job. It stays within its cgroups and hard limits,
// and never raises its priority. Call it before the process has a second thread.
void ShedInheritedSettings();

}  // namespace cubind
