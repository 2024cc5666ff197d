#include "common/base/status.h"

#include <cerrno>
#include <system_error>

namespace cubind {

std::string ErrnoText() { return std::generic_category().message(errno); }

}  // namespace cubind
