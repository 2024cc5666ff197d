// gcc replaces a system header's path with its real one if that is the shorter. Where the header is
// a symlink, `#include "name"` in it then looks in the target's folder. A job's programs see no
// symlinks, and so look in the link's folder.
#pragma once

#include "server/worker/child/program_files.h"

namespace cubind::engines::nvcc {

// Whether that would have led the caller's gcc to another file than this job's. The Lookups that it
// makes become the job's, so a hit checks the same.
bool MissesFileBesideTarget(ProgramFiles& files);

}  // namespace cubind::engines::nvcc
