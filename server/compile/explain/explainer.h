// Says why requests missed, by comparing Recipes. It keeps no index, and reads all of a tenant's
// Recipes for each question. So a compile writes only one small file, and a hit does no work.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/compile/explain/recipe_store.h"

namespace cubind {

struct Explainer {
  // What is now at each path, in the form of an Answer.
  using Examine =
      std::function<absl::StatusOr<std::vector<v1::Lookup>>(const std::vector<std::string>&)>;

  // For a request that is waiting, and whose files can be examined.
  absl::StatusOr<v1::Explanation> Explain(v1::Recipe wanted, const Examine& examine) const;

  // The latest compiles, each against those before it. The latest first.
  absl::StatusOr<std::vector<v1::Explanation>> Recent(size_t count) const;

  const RecipeStore& book;
  Tenant tenant;
  // Empty if the set has been evicted.
  std::function<std::optional<v1::LookupSet>(const Digest&)> load_set;
  // Called often. Its failure ends the search.
  std::function<absl::Status()> check;
  // Takes Recipe.shortcut.
  std::function<bool(absl::string_view)> withdrawn = [](absl::string_view) { return false; };
};

}  // namespace cubind
