#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"
#include "cubind/v1/worker.pb.h"

namespace cubind {

// One libnvrtc. Its functions are declared here, so that building cubind needs no CUDA headers.
class Nvrtc {
 public:
  // `builtins` may be empty, and is then left for NVRTC to find.
  static absl::StatusOr<Nvrtc> Load(const std::string& library, const std::string& builtins);

  // 13000 for 13.0.
  int Version() const;
  std::vector<int> Archs() const;
  // It takes no compile, and reads no file.
  bool KnowsOption(const std::string& option) const;

  // Fills in everything but JobResult.paths and the time taken.
  v1::JobResult Compile(const v1::CompileJob& job) const;

 private:
  using Program = void*;
  // A pair such as nvrtcGetPTXSize and nvrtcGetPTX.
  struct Getter {
    int (*size)(Program, size_t*) = nullptr;
    int (*get)(Program, char*) = nullptr;
    std::string Read(Program program) const;
    // The same without the closing NUL.
    std::string ReadText(Program program) const;
  };

  int CreateAndCompile(const v1::CompileJob& job, Program& program) const;

  int (*version_)(int*, int*) = nullptr;
  int (*arch_count_)(int*) = nullptr;
  int (*archs_)(int*) = nullptr;
  const char* (*error_string_)(int) = nullptr;
  int (*create_)(Program*, const char*, const char*, int, const char* const*,
                 const char* const*) = nullptr;
  int (*destroy_)(Program*) = nullptr;
  int (*add_name_)(Program, const char*) = nullptr;
  int (*compile_)(Program, int, const char* const*) = nullptr;
  int (*lowered_name_)(Program, const char*, const char**) = nullptr;
  Getter log_;
  Getter cubin_;
  Getter ptx_;
  Getter ltoir_;
};

}  // namespace cubind
