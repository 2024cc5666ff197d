#include "engines/nvrtc/plan/std_headers.h"

#include <algorithm>
#include <string_view>

namespace cubind {
namespace {

constexpr BuiltInFolder::File kStdHeaders[] = {
#include "std_headers.inc"
};
static_assert(std::ranges::is_sorted(kStdHeaders, {}, [](const BuiltInFolder::File& file) {
  return std::string_view(file.name.data(), file.name.size());
}));

}  // namespace

BuiltInFolder StdHeaders() { return {kStdHeaderFolder, kStdHeaders}; }

}  // namespace cubind
