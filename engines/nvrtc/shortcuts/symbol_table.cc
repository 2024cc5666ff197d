#include "engines/nvrtc/shortcuts/symbol_table.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "server/worker/child/checkpoints.h"

namespace cubind {

bool HasSymbol(const Checkpoint& checkpoint, const std::string& name) {
  const auto read = [&](void* into, size_t size, uint64_t at) {
    return pread(checkpoint.image.get(), into, size, static_cast<off_t>(at)) ==
           static_cast<ssize_t>(size);
  };
  ImageHead head{};
  if (!read(&head, sizeof head, 0)) return true;
  const uint64_t heap_offset = sizeof head + head.stack.size();
  const auto heap_address = reinterpret_cast<uint64_t>(head.heap.begin);
  const size_t heap_bytes = head.heap.size();

  // In pieces, so that the image does not count as the daemon's memory. They overlap by one word.
  constexpr size_t kPieceWords = size_t{32} << 10;
  constexpr size_t kWord = sizeof(uint64_t);
  std::vector<uint64_t> words(kPieceWords + 1);
  std::string spelling(name.size(), '\0');
  for (size_t first = 0; first < heap_bytes / kWord; first += kPieceWords) {
    const size_t count = std::min(words.size(), heap_bytes / kWord - first);
    if (!read(words.data(), count * kWord, heap_offset + first * kWord)) return true;
    for (size_t i = 1; i < count; ++i) {
      const uint64_t place = words[i - 1] - heap_address;
      if (words[i] != name.size() || place >= heap_bytes) continue;
      if (!read(spelling.data(), spelling.size(), heap_offset + place) || spelling == name)
        return true;
    }
  }
  return false;
}

}  // namespace cubind
