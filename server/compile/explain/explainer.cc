#include "server/compile/explain/explainer.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "server/compile/explain/differences.h"
#include "server/compile/explain/nearest.h"

namespace cubind {
namespace {

v1::Explanation::Cause CauseOfRepeat(bool failed) {
  return failed ? v1::Explanation::CAUSE_FAILED_BEFORE : v1::Explanation::CAUSE_EVICTED;
}

v1::Explanation CompareKeys(const Nearest& nearest) {
  v1::Explanation explanation;
  *explanation.mutable_subject() = nearest.subject().summary();
  explanation.set_cause(v1::Explanation::CAUSE_NEW);
  if (const std::optional<v1::Recipe>& best = nearest.best()) {
    explanation.set_cause(v1::Explanation::CAUSE_CHANGED);
    *explanation.mutable_nearest() = best->summary();
    AddKeyDifferences(*best, nearest.subject(), explanation);
  }
  return explanation;
}

// Whether a path of one compile names the corresponding place in the other.
bool SameMountNames(const v1::Recipe& a, const v1::Recipe& b) {
  return std::ranges::equal(a.mounts(), b.mounts(), {}, &v1::Mount::name, &v1::Mount::name);
}

std::optional<v1::LookupSet> SetOfRecipe(const Explainer& explainer, const v1::Recipe& recipe) {
  return explainer.load_set(Digest::FromBytes(recipe.set_digest()).value_or(Digest()));
}

// The same paths, with the answers that they give now.
absl::StatusOr<v1::LookupSet> AskAgain(v1::LookupSet set, const Explainer::Examine& examine) {
  for (auto* part : {set.mutable_client(), set.mutable_toolkit()}) {
    std::vector<std::string> paths;
    for (const v1::Lookup& lookup : *part) paths.push_back(lookup.path());
    CUBIND_ASSIGN_OR_RETURN(std::vector<v1::Lookup> answers, examine(paths));
    part->Clear();
    absl::flat_hash_map<std::string, uint32_t> first_position;
    for (v1::Lookup& answer : answers) {
      v1::Lookup& lookup = *part->Add() = std::move(answer);
      if (lookup.kind() == v1::Lookup::KIND_ABSENT) continue;
      const auto [first, added] = first_position.try_emplace(lookup.file_id(), part->size());
      lookup.set_same_as(added ? 0 : first->second);
    }
  }
  return set;
}

}  // namespace

absl::StatusOr<v1::Explanation> Explainer::Explain(v1::Recipe wanted,
                                                   const Examine& examine) const {
  Nearest nearest(std::move(wanted));
  CUBIND_RETURN_IF_ERROR(book.ForEach(tenant, [&](v1::Recipe& recipe) {
    nearest.Consider(Sketch(std::move(recipe)));
    return check();
  }));
  v1::Explanation explanation = CompareKeys(nearest);
  const std::optional<v1::Recipe>& best = nearest.best();
  if (!best) return explanation;
  const std::optional<v1::LookupSet> before = SetOfRecipe(*this, *best);
  if (before && SameMountNames(*best, nearest.subject())) {
    CUBIND_ASSIGN_OR_RETURN(const v1::LookupSet now, AskAgain(*before, examine));
    AddFileDifferences(*before, now, nearest.subject(), explanation);
  }
  if (explanation.differences().empty() && best->key() == nearest.subject().key()) {
    explanation.set_cause(CauseOfRepeat(best->failed()));
  }
  return explanation;
}

absl::StatusOr<std::vector<v1::Explanation>> Explainer::Recent(size_t count) const {
  std::multimap<int64_t, v1::Recipe, std::greater<>> latest;
  CUBIND_RETURN_IF_ERROR(book.ForEach(tenant, [&](v1::Recipe& recipe) {
    const int64_t time = recipe.summary().compiled_at_micros();
    if (time != 0) latest.emplace(time, std::move(recipe));
    if (latest.size() > count) latest.erase(std::prev(latest.end()));
    return check();
  }));
  std::vector<Nearest> misses;
  misses.reserve(latest.size());
  for (auto& [time, recipe] : latest) misses.emplace_back(std::move(recipe));
  CUBIND_RETURN_IF_ERROR(book.ForEach(tenant, [&](v1::Recipe& recipe) {
    const Sketch sketch(std::move(recipe));
    for (Nearest& miss : misses) {
      if (sketch.recipe.summary().compiled_at_micros() <
          miss.subject().summary().compiled_at_micros()) {
        miss.Consider(sketch);
      }
    }
    return check();
  }));

  std::vector<v1::Explanation> explanations;
  for (const Nearest& miss : misses) {
    const v1::Recipe& recipe = miss.subject();
    if (recipe.earlier_micros() != 0) {
      v1::Explanation& explanation = explanations.emplace_back();
      *explanation.mutable_subject() = recipe.summary();
      explanation.set_cause(CauseOfRepeat(recipe.failed()));
      continue;
    }
    v1::Explanation& explanation = explanations.emplace_back(CompareKeys(miss));
    const std::optional<v1::Recipe>& best = miss.best();
    if (!best || !SameMountNames(*best, recipe)) continue;
    const std::optional<v1::LookupSet> before = SetOfRecipe(*this, *best);
    const std::optional<v1::LookupSet> after = SetOfRecipe(*this, recipe);
    if (before && after) AddFileDifferences(*before, *after, recipe, explanation);
  }
  return explanations;
}

}  // namespace cubind
