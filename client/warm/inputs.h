#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/warm/line_reader.h"
#include "client/warm/manifest.h"
#include "client/warm/task.h"

namespace cubind {

struct WarmInputs {
  // Recordings, `.cu` files, manifests, folders of these, and `-` for standard input.
  std::vector<std::string> paths;
  // If any, they replace the archs that the inputs name.
  std::vector<Arch> archs;
  // If not 0, only this line of a recording is read.
  uint64_t only_line = 0;
  // For `.cu` files that no manifest names. `file` is not used.
  SourceVariant source_flags;
  const Canceller* canceller = nullptr;
  // Makes the request that `cubin compile` would, for the first arch if there is one.
  std::function<absl::StatusOr<v1::Request>(const SourceVariant&, const std::vector<Arch>&)>
      load_source;
};

// Reads inputs as one stream of tasks. Whatever is wrong inside a file becomes a broken task.
class TaskStream {
 public:
  // Fails if a path does not exist, or a folder has nothing to warm.
  static absl::StatusOr<TaskStream> Open(WarmInputs inputs);

  // Null at the end.
  std::shared_ptr<WarmTask> Next();

  // About how many requests there are in all. Exact once Next has given null.
  uint64_t ExpectedRequests() const;

 private:
  struct File {
    std::string path;
    uint64_t bytes = 0;
    bool recording = false;
    // A `.cu` file is a manifest of one kernel.
    absl::StatusOr<std::vector<ManifestKernel>> kernels = std::vector<ManifestKernel>();
  };

  explicit TaskStream(WarmInputs inputs) : inputs_(std::move(inputs)) {}
  File Classify(const std::string& path) const;
  absl::Status AddFolder(const std::string& folder);
  // Each returns false when the file has no more.
  bool NextLine(const File& file, WarmTask& task);
  bool NextVariant(File& file, WarmTask& task);
  const std::vector<Arch>& ArchsOf(const ManifestKernel& kernel) const;

  WarmInputs inputs_;
  std::deque<File> files_;
  // The read position in the first of files_.
  std::optional<LineReader> reader_;
  std::shared_ptr<RecordingFolder> folder_;
  size_t kernel_ = 0;
  uint64_t variant_ = 0;
  bool exhausted_ = false;

  // The highest WarmTask::number of the files that are done, and of this one.
  uint64_t numbered_ = 0;
  uint64_t number_ = 0;
  uint64_t source_requests_ = 0;
  uint64_t line_requests_ = 0;
  uint64_t recording_bytes_ = 0;
  uint64_t recording_bytes_done_ = 0;
};

}  // namespace cubind
