// `-D` options that can be given after a prefix instead, if the prefix never reads them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "internal/worker.pb.h"

namespace cubind {

struct Define {
  std::string name;
  std::string value;
  // Its position among the job's options.
  int option = 0;
};

// A subset of a job's Defines, with a bit for each position.
using DefineSet = uint64_t;
inline bool HasDefine(DefineSet set, size_t position) { return (set >> position & 1) != 0; }

// At most as many as a DefineSet has bits. Each has a plain value, and a name that no other option
// uses, that is not reserved, and that is long enough to be told from chance bytes in memory.
std::vector<Define> MovableDefines(const internal::Job& job);

// Whether `bytes` holds `name` with no letter, digit or underscore after it.
bool Mentions(absl::string_view bytes, absl::string_view name);

// Whether `text` means the same as the body of a macro as it does where it stands.
bool FitsInMacro(absl::string_view text);

}  // namespace cubind
