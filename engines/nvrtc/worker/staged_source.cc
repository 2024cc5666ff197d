#include "engines/nvrtc/worker/staged_source.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "server/worker/child/heap.h"

namespace cubind {
namespace {

constexpr absl::string_view kUnwritten = "#error cubind_prefix was not written\n";

// The compiler remembers a path that it has looked for, so each pause has its own.
std::string PauseLines(int number) {
  return absl::StrCat("#if __has_include(\"", kPausePath, number, "\")\n#endif\n");
}

bool IsUnwritten(absl::string_view room) {
  return room.substr(0, kUnwritten.size()) == kUnwritten &&
         room.find_first_not_of(' ', kUnwritten.size()) == absl::string_view::npos;
}

}  // namespace

std::string StagedSource::Blank(size_t room) {
  std::string source = absl::StrCat(PauseLines(0), kUnwritten);
  source.resize(PauseLines(0).size() + room, ' ');
  return source;
}

// Finds NVRTC's copy of the source in the heap. NVRTC appends lines of its own to that copy, so it
// is longer than ours and than any buffer that NVRTC has outgrown.
bool StagedSource::Locate() {
  const HeapExtent heap = CurrentHeap();
  size_t longest = 0;
  bool unique = false;
  for (char* at = heap.begin;
       (at = static_cast<char*>(memmem(at, heap.end - at, kUnwritten.data(), kUnwritten.size())));
       ++at) {
    if (room_ > static_cast<size_t>(heap.end - at) || !IsUnwritten({at, room_})) continue;
    const size_t added = strnlen(at + room_, heap.end - at - room_);
    if (added == longest) unique = false;
    if (added <= longest) continue;
    longest = added;
    unique = true;
    next_ = at;
  }
  if (!unique) next_ = nullptr;
  return unique;
}

bool StagedSource::Write(absl::string_view text, bool last) {
  if ((next_ == nullptr && !Locate()) || !IsUnwritten({next_, room_})) return false;
  const std::string pause = last ? "" : PauseLines(++pauses_);
  if (text.size() + pause.size() + kUnwritten.size() + 1 > room_) return false;
  std::fill_n(next_, kUnwritten.size(), ' ');
  if (last) {
    // The text ends where NVRTC's own lines begin, as it would in a plain compile.
    char* begin = next_ + room_ - text.size();
    begin[-1] = '\n';
    std::copy(text.begin(), text.end(), begin);
    return true;
  }
  next_ = std::copy(pause.begin(), pause.end(), std::copy(text.begin(), text.end(), next_));
  room_ -= text.size() + pause.size();
  std::copy(kUnwritten.begin(), kUnwritten.end(), next_);
  return true;
}

}  // namespace cubind
