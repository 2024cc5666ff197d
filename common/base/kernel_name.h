#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace cubind {

// The name in front of the first parameter list after `__global__`, or empty. It is only for
// display.
inline std::string FirstKernelName(std::string_view source) {
  constexpr size_t kLongestDeclaration = 400;
  constexpr std::string_view kNameCharacters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  const std::string_view text =
      source.substr(std::min(source.find("__global__"), source.size()), kLongestDeclaration);
  for (size_t open = text.find('('); open != std::string_view::npos;
       open = text.find('(', open + 1)) {
    std::string_view name = text.substr(0, open);
    name = name.substr(0, name.find_last_not_of(" \t\r\n") + 1);
    name.remove_prefix(name.find_last_not_of(kNameCharacters) + 1);
    // Attributes such as `__launch_bounds__(256)` come first.
    if (!name.empty() && !name.ends_with("__")) return std::string(name);
  }
  return "";
}

}  // namespace cubind
