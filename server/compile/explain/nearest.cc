#include "server/compile/explain/nearest.h"

#include <algorithm>
#include <iterator>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace cubind {
namespace {

size_t HashOfText(absl::string_view text) {
  return std::hash<std::string_view>()({text.data(), text.size()});
}

size_t SharedCount(const std::vector<size_t>& a, const std::vector<size_t>& b) {
  std::vector<size_t> shared;
  std::ranges::set_intersection(a, b, std::back_inserter(shared));
  return shared.size();
}

}  // namespace

Sketch::Sketch(v1::Recipe from) : recipe(std::move(from)) {
  for (const absl::string_view line :
       absl::StrSplit(recipe.source().content(), '\n', absl::SkipWhitespace())) {
    lines.push_back(HashOfText(absl::StripAsciiWhitespace(line)));
  }
  settings = {HashOfText(recipe.toolkit_digest()), HashOfText(recipe.keyed_name()),
              HashOfText(recipe.keyed_directory())};
  for (const std::string& option : recipe.options()) settings.push_back(HashOfText(option));
  for (const std::string& name : recipe.name_expressions()) settings.push_back(HashOfText(name));
  for (const v1::Recipe::Text& header : recipe.headers()) {
    settings.push_back(HashOfText(header.name() + header.digest()));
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

  // In units of one changed option. The same text under other settings is the likelier relative.
  const size_t settings = std::max(subject_.settings.size(), candidate.settings.size()) -
                          SharedCount(subject_.settings, candidate.settings);
  const double distance = (ours.key() == theirs.key() ? 0 : 0.5) +
                          static_cast<double>(std::min<size_t>(settings, 6)) +
                          (same_source ? 0 : 3 + 10 * (1 - likeness) + (same_kernel ? 0 : 4));
  const auto time = [](const v1::Recipe& recipe) { return recipe.summary().compiled_at_micros(); };
  if (best_ && std::pair(distance, -time(theirs)) >= std::pair(distance_, -time(*best_))) return;
  best_ = theirs;
  distance_ = distance;
}

}  // namespace cubind
