// The Recipes of a cache. They have a CacheFolder of their own inside it, so that they can be
// searched without reading any Entry.
#pragma once

#include <optional>
#include <string>

#include "common/records/cache_folder.h"
#include "cubind/v1/stored.pb.h"

namespace cubind {

inline std::string RecipeFolderOf(const std::string& cache_folder) {
  return cache_folder + "/recipes";
}

// Empty if the Recipe is absent or damaged.
std::optional<v1::Recipe> ReadRecipe(const CacheFolder& recipes, const Digest& entry_key);

}  // namespace cubind
