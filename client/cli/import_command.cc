#include <memory>

#include "client/cache/bundle.h"
#include "client/cli/cache_flags.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "common/base/text.h"

namespace cubind {
namespace {

struct ImportFlags {
  std::string bundle;
  CacheFlags cache;
};

int RunImport(const ImportFlags& flags) {
  const bool json = flags.cache.common.json;
  const absl::StatusOr<std::string> folder = flags.cache.Folder();
  if (!folder.ok()) return Fail(folder.status(), json);
  const absl::StatusOr<ImportResult> result = ImportBundle(flags.bundle, *folder);
  if (!result.ok()) return Fail(result.status(), json);
  if (json) {
    PrintJson({{"entries", result->entries},
               {"added", result->added},
               {"cache_dir", EscapeInvalidUtf8(*folder)}});
  } else {
    Print(absl::StrCat(Printable(*folder), ": added ", result->added, " of ",
                       Counted(result->entries, "entry", "entries"), "\n"));
  }
  return 0;
}

}  // namespace

CommandSpec ImportCommand() {
  const auto flags = std::make_shared<ImportFlags>();
  return {.name = "import",
          .summary = "Add a bundle to a cache folder. Import only bundles whose code you would run",
          .example = "cubin import app.bundle --cache-dir /opt/kernels",
          .flags = flags->cache.Table(
              {{"BUNDLE", "", "A file from `cubin export`", &flags->bundle, /*required=*/true}}),
          .run = [flags] { return RunImport(*flags); }};
}

}  // namespace cubind
