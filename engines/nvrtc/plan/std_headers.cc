#include "engines/nvrtc/plan/std_headers.h"

namespace cubind {
namespace {

constexpr BuiltInFolder::File kStdHeaders[] = {
#include "std_headers.inc"
};

}  // namespace

BuiltInFolder StdHeaders() { return {kStdHeaderFolder, kStdHeaders}; }

}  // namespace cubind
