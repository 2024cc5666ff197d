// The loader shares this file, so it uses only the standard library.
#pragma once

#include <algorithm>
#include <string_view>

namespace cubind {

inline bool IsPtxWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '$' || c == '%' || c == '.';
}

// Splits PTX into words, strings and single marks, without comments.
class PtxTokens {
 public:
  explicit PtxTokens(std::string_view text) : rest_(text) {}

  // Empty at the end.
  std::string_view Next() {
    while (!rest_.empty()) {
      if (rest_.starts_with("//")) {
        TakeThrough("\n", 2);
      } else if (rest_.starts_with("/*")) {
        TakeThrough("*/", 2);
      } else if (rest_.front() == ' ' || (rest_.front() >= '\t' && rest_.front() <= '\r')) {
        Take(1);
      } else if (rest_.front() == '"') {
        return TakeThrough("\"", 1);
      } else {
        const auto word = std::ranges::find_if_not(rest_, IsPtxWordCharacter) - rest_.begin();
        return Take(std::max<size_t>(word, 1));
      }
    }
    return {};
  }

 private:
  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view TakeThrough(std::string_view end, size_t from) {
    const size_t at = rest_.find(end, from);
    return Take(at == std::string_view::npos ? at : at + end.size());
  }

  std::string_view rest_;
};

}  // namespace cubind
