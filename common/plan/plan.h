#pragma once

#include <string>
#include <vector>

#include "engines/nvrtc/plan/nvrtc_options.h"
#include "common/plan/locations.h"
#include "common/plan/target_choice.h"
#include "cubind/v1/worker.pb.h"

namespace cubind {

// What one job in a worker will do: a compile, a link or a pack.
struct Plan {
  ToolkitPtr toolkit;
  v1::Job job;
  // The library or program that does the job: for a compile, the toolkit's digest.
  Digest tool;
  // Whether the job may change later ones in its process, so that the worker must then retire.
  bool taints = false;

  // For compiles only.
  Locations locations;
  // The include folders and pre-included files, as the compiler sees them.
  std::vector<std::string> search_path;
  std::vector<std::string> pre_includes;
};

// One source of a request.
struct Program {
  absl::string_view name;
  absl::string_view source;
  // Name expressions belong to the request's own source, not to those linked with it.
  bool main = true;
  // For a compiler that reads the real file system, and so cannot be given stable names.
  bool real_paths = false;
};

// The effective request for one program and arch. docs/architecture.md lists how it differs from
// what the caller sent.
absl::StatusOr<Plan> PlanCompile(const v1::Request& request, const std::vector<Option>& options,
                                 const Program& program, const Selection& selection);

}  // namespace cubind
