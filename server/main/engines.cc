#include "server/main/engines.h"

#include "engines/list.h"

namespace cubind {

#define CUBIND_DECLARE(name)                                                \
  namespace engines::name {                                                 \
  const Engine& GetEngine();                                                \
  std::unique_ptr<Shortcuts> MakeShortcuts(const ShortcutOptions& options); \
  }
CUBIND_ENGINES(CUBIND_DECLARE)

std::vector<ServedEngine> AllEngines(const CompilerOptions& options) {
#define CUBIND_LIST(name) {&engines::name::GetEngine()},
  std::vector<ServedEngine> all = {CUBIND_ENGINES(CUBIND_LIST)};
  if (options.no_prefix_reuse || options.prefix_memory == 0) return all;
  for (ServedEngine& served : all) {
#define CUBIND_ADD_SHORTCUTS(name)                                            \
  if (served.engine == &engines::name::GetEngine()) {                         \
    served.shortcuts = engines::name::MakeShortcuts({options.prefix_memory}); \
  }
    CUBIND_ENGINES_WITH_SHORTCUTS(CUBIND_ADD_SHORTCUTS)
  }
  return all;
}

}  // namespace cubind
