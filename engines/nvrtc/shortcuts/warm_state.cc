#include "engines/nvrtc/shortcuts/warm_state.h"

#include <unistd.h>

#include <algorithm>

namespace cubind {
namespace {

std::string Spelling(const Define& define) { return absl::StrCat(define.name, "=", define.value); }

// In pieces, so that the image does not count as the daemon's memory.
bool ImageMentions(const Checkpoint& checkpoint, const std::string& name) {
  constexpr size_t kPiece = size_t{256} << 10;
  std::string piece(kPiece + name.size(), '\0');
  for (uint64_t at = 0; at < checkpoint.bytes; at += kPiece) {
    const ssize_t count =
        pread(checkpoint.image.get(), piece.data(), piece.size(), static_cast<off_t>(at));
    if (count <= 0 || Mentions({piece.data(), static_cast<size_t>(count)}, name)) return true;
  }
  return false;
}

}  // namespace

std::optional<DefineSet> WarmState::LateDefines(const Staging& staging) const {
  const std::vector<Define>& defines = staging.defines();
  DefineSet late = 0;
  size_t early = 0;
  for (size_t i = 0; i < defines.size(); ++i) {
    const bool given =
        std::count(facts_.defines.begin(), facts_.defines.end(), Spelling(defines[i])) > 0;
    if (given) ++early;
    if (!given) late |= DefineSet{1} << i;
  }
  if (early != facts_.defines.size()) return std::nullopt;
  for (size_t i = 0; i < defines.size(); ++i) {
    if (HasDefine(late, i) && MayHaveRead(defines[i].name)) return std::nullopt;
  }
  return late;
}

bool WarmState::MayHaveRead(const std::string& name) const {
  constexpr size_t kMostNames = 1024;
  MutexLock lock(mutex_);
  if (const auto known = read_.find(name); known != read_.end()) return known->second;
  if (read_.size() == kMostNames) return true;
  return read_[name] = ImageMentions(*facts_.checkpoint, name);
}

std::vector<std::string> EarlyDefines(const Staging& staging, DefineSet late) {
  std::vector<std::string> early;
  for (size_t i = 0; i < staging.defines().size(); ++i) {
    if (!HasDefine(late, i)) early.push_back(Spelling(staging.defines()[i]));
  }
  return early;
}

}  // namespace cubind
