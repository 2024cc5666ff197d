#include "common/records/recipe_folder.h"

#include "common/records/records.h"

namespace cubind {

std::optional<v1::Recipe> ReadRecipe(const CacheFolder& recipes, const Digest& entry_key) {
  const absl::StatusOr<std::string> record = recipes.Read(entry_key);
  v1::Recipe recipe;
  if (!record.ok() || !FromRecord(*record, recipe)) return std::nullopt;
  return recipe;
}

}  // namespace cubind
