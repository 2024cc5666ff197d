#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/warm/line.h"
#include "client/warm/recorded_files.h"
#include "common/cuda/arch.h"

namespace cubind {

// One line of a recording, one source file or one expansion of a manifest, with its archs.
struct WarmTask {
  std::string file;
  // The line in `file`, or 0 if it is not a recording.
  uint64_t line_number = 0;
  // What tells the expansions of a manifest apart: `scale.cu -DBLOCK=128`.
  std::string variant;
  // The number in the names of the images that --out writes. It runs on from one input to the next.
  uint64_t number = 0;

  // The task came through a pipe, so its files may have changed since the run began.
  bool piped = false;

  // Why there is no request, if there is none.
  absl::Status broken;
  WarmLine line;
  // Set if line.reads is.
  std::shared_ptr<RecordingFolder> folder;
  // One request for each. Empty means one request, as the line has it.
  std::vector<Arch> archs;

  size_t requests() const { return archs.empty() ? 1 : archs.size(); }
};

}  // namespace cubind
