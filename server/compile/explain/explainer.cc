#include "server/compile/explain/explainer.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "cubind/v1/stored.pb.h"
#include "server/compile/explain/differences.h"

namespace cubind {
namespace {

// A Recipe, with hashes of its parts so that many can be compared quickly.
struct Sketch {
  explicit Sketch(v1::Recipe from);

  v1::Recipe recipe;
  // Both sorted. `settings` covers the toolkit, options, name expressions and in-memory headers,
  // or the parts of an Artifact's key.
  std::vector<size_t> lines;
  std::vector<size_t> settings;
};

// Finds the Recipe that is most like a subject Recipe. Of equally near ones, the latest wins.
class Nearest {
 public:
  explicit Nearest(v1::Recipe subject) : subject_(std::move(subject)) {}

  void Consider(const Sketch& candidate);

  const v1::Recipe& subject() const { return subject_.recipe; }
  // Empty if none was the same kernel, the same file, or half the same text.
  const std::optional<v1::Recipe>& best() const { return best_; }

 private:
  Sketch subject_;
  std::optional<v1::Recipe> best_;
  double distance_ = 0;
};

constexpr absl::Hash<absl::string_view> kHash;

size_t SharedCount(const std::vector<size_t>& a, const std::vector<size_t>& b) {
  std::vector<size_t> shared;
  std::ranges::set_intersection(a, b, std::back_inserter(shared));
  return shared.size();
}

Sketch::Sketch(v1::Recipe from) : recipe(std::move(from)) {
  for (const absl::string_view line :
       absl::StrSplit(recipe.source().content(), '\n', absl::SkipWhitespace())) {
    lines.push_back(kHash(absl::StripAsciiWhitespace(line)));
  }
  settings = {kHash(recipe.toolkit_digest()), kHash(recipe.keyed_name()),
              kHash(recipe.keyed_directory())};
  for (const std::string& option : recipe.options()) settings.push_back(kHash(option));
  for (const std::string& name : recipe.name_expressions()) settings.push_back(kHash(name));
  for (const v1::Recipe::Text& header : recipe.headers()) {
    settings.push_back(kHash(header.name() + header.digest()));
  }
  for (const v1::Recipe::Text& part : recipe.key_parts()) {
    settings.push_back(kHash(part.name() + part.digest()));
  }
  std::ranges::sort(lines);
  std::ranges::sort(settings);
}

void Nearest::Consider(const Sketch& candidate) {
  const v1::Recipe& ours = subject_.recipe;
  const v1::Recipe& theirs = candidate.recipe;
  const bool same_source = ours.source().digest() == theirs.source().digest();
  const size_t lines = std::max({subject_.lines.size(), candidate.lines.size(), size_t{1}});
  const double likeness = same_source
                              ? 1
                              : static_cast<double>(SharedCount(subject_.lines, candidate.lines)) /
                                    static_cast<double>(lines);
  const bool same_kernel =
      !ours.summary().kernel().empty() && ours.summary().kernel() == theirs.summary().kernel();
  const bool same_file = ours.summary().name() != "default_program" &&
                         ours.summary().name() == theirs.summary().name();
  if (likeness < 0.5 && !same_kernel && !same_file) return;
  if (ours.is_artifact() != theirs.is_artifact()) return;
  if (ours.is_artifact() && !(same_kernel && same_file)) return;

  // In units of one changed option. The same text under other settings is the likelier relative.
  const size_t settings = std::max(subject_.settings.size(), candidate.settings.size()) -
                          SharedCount(subject_.settings, candidate.settings);
  const double distance =
      (ours.key() == theirs.key() ? 0 : 0.5) +
      static_cast<double>(ours.is_artifact() ? settings : std::min<size_t>(settings, 6)) +
      (same_source ? 0 : 3 + 10 * (1 - likeness) + (same_kernel ? 0 : 4));
  const auto time = [](const v1::Recipe& recipe) { return recipe.summary().compiled_at_micros(); };
  if (best_ && std::pair(distance, -time(theirs)) >= std::pair(distance_, -time(*best_))) return;
  best_ = theirs;
  distance_ = distance;
}

v1::Explanation::Cause CauseOfRepeat(const Explainer& explainer, const v1::Recipe& recipe) {
  if (explainer.withdrawn(recipe.shortcut())) return v1::Explanation::CAUSE_WITHDRAWN;
  return recipe.failed() ? v1::Explanation::CAUSE_FAILED_BEFORE : v1::Explanation::CAUSE_EVICTED;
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

// Returns `set` with each path's answer replaced by what is at that path now.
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
    explanation.set_cause(CauseOfRepeat(*this, *best));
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
      explanation.set_cause(CauseOfRepeat(*this, recipe));
      continue;
    }
    v1::Explanation& explanation = explanations.emplace_back(CompareKeys(miss));
    const std::optional<v1::Recipe>& best = miss.best();
    if (!best || recipe.is_artifact() || !SameMountNames(*best, recipe)) continue;
    const std::optional<v1::LookupSet> before = SetOfRecipe(*this, *best);
    const std::optional<v1::LookupSet> after = SetOfRecipe(*this, recipe);
    if (before && after) AddFileDifferences(*before, *after, recipe, explanation);
  }
  return explanations;
}

}  // namespace cubind
