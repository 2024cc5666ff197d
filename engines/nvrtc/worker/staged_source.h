// A source that is written while the compiler reads it. NVRTC is given a pause and a run of
// spaces; at each pause, the next text goes into NVRTC's own copy. The program stays
// one file, and the main one, which matters to `#pragma once` and to warnings.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

// The compiler pauses when it looks for a path that starts with this.
inline constexpr char kPausePath[] = "/cubind_prefix_pause";

class StagedSource {
 public:
  // What NVRTC is given. It does not compile unless it is written over.
  static std::string Blank(size_t room);

  explicit StagedSource(size_t room) : room_(room) {}

  // Call at a pause. False if NVRTC's copy cannot be found, or the text does not fit.
  bool Write(absl::string_view text, bool last);

 private:
  bool Locate();

  size_t room_;
  char* next_ = nullptr;
  int pauses_ = 0;
};

}  // namespace cubind
