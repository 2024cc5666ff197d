#include "client/shim/tally.h"

#include <fcntl.h>
#include <unistd.h>

#include <tuple>

#include "client/shim/variables.h"
#include "common/base/unique_fd.h"

namespace cubind::shim {

void Tally(const TallyEvent& event) {
  const char* path = std::getenv(kTallyVariable);
  if (path == nullptr) return;
  // Opened each time, because programs close descriptors that they do not know.
  const UniqueFd file(open(path, O_WRONLY | O_APPEND | O_CLOEXEC));
  if (file) std::ignore = write(file.get(), &event, sizeof event);
}

}  // namespace cubind::shim
