#include "server/compile/explain/differences.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/path_lookups.h"
#include "common/base/paths.h"
#include "common/base/text.h"
#include "server/compile/explain/edits.h"

namespace cubind {
namespace {

using Kind = v1::Difference::Kind;
using Lookups = google::protobuf::RepeatedPtrField<v1::Lookup>;

void AddDifference(v1::Explanation& explanation, Kind kind, absl::string_view what,
                   absl::string_view before, absl::string_view after, size_t line = 0) {
  constexpr int kMostDifferences = 100;
  constexpr size_t kLongestText = 300;
  if (explanation.differences_size() == kMostDifferences) {
    explanation.set_differences_left_out(explanation.differences_left_out() + 1);
    return;
  }
  // Long texts are shown from a little before the place where they part.
  const size_t shared = std::ranges::mismatch(before, after).in1 - before.begin();
  const size_t skipped =
      shared > kLongestText / 2 && std::max(before.size(), after.size()) > kLongestText
          ? shared - kLongestText / 4
          : 0;
  const auto shown = [&](absl::string_view text) {
    return absl::StrCat(skipped > 0 ? "..." : "",
                        EscapeInvalidUtf8(text.substr(skipped, kLongestText)),
                        text.size() > skipped + kLongestText ? "..." : "");
  };
  v1::Difference& difference = *explanation.add_differences();
  difference.set_kind(kind);
  difference.set_what(EscapeInvalidUtf8(what));
  difference.set_before(shown(before));
  difference.set_after(shown(after));
  difference.set_line(line);
}

void AddEdits(v1::Explanation& explanation, Kind kind, absl::string_view what, const Items& before,
              const Items& after, const std::vector<Edit>& edits) {
  const bool lines = kind == v1::Difference::KIND_SOURCE || kind == v1::Difference::KIND_HEADER;
  const auto text = [](const Items& items,
                       const std::optional<size_t>& index) -> absl::string_view {
    if (!index) return "";
    return items[*index].empty() ? "(empty)" : items[*index];
  };
  for (const Edit& edit : edits) {
    AddDifference(explanation, kind, what, text(before, edit.before), text(after, edit.after),
                  lines ? edit.position + 1 : 0);
  }
}

std::string ShortDigest(absl::string_view digest) {
  return absl::StrCat("sha256 ", absl::BytesToHexString(digest.substr(0, 6)));
}

// `text` with the caller's folder in place of the stable name that it holds.
std::string WithRealFolder(const v1::Recipe& recipe, absl::string_view text) {
  for (const v1::Mount& mount : recipe.mounts()) {
    const size_t at = text.find(mount.name());
    if (at == absl::string_view::npos || !IsInside(text.substr(at), mount.name())) continue;
    return absl::StrCat(text.substr(0, at), mount.folder(), text.substr(at + mount.name().size()));
  }
  return std::string(text);
}

void AddOptionDifferences(const v1::Recipe& before, const v1::Recipe& after,
                          v1::Explanation& explanation) {
  // Code that is linked gets the digest of its source as a seed. The seed is not reported.
  const auto kept = [](const v1::Recipe& recipe) {
    constexpr absl::string_view kSeed = "-frandom-seed=";
    Items options;
    for (const std::string& option : recipe.options()) {
      const bool derived = absl::StartsWith(option, kSeed) && option.size() == kSeed.size() + 64;
      options.push_back(derived ? "-frandom-seed=0" : absl::string_view(option));
    }
    return options;
  };
  const auto real = [](const v1::Recipe& recipe, const Items& options) {
    std::vector<std::string> texts;
    for (const absl::string_view option : options) texts.push_back(WithRealFolder(recipe, option));
    return texts;
  };
  const std::vector<std::string> old_texts = real(before, kept(before));
  const std::vector<std::string> new_texts = real(after, kept(after));
  const Items old_items(old_texts.begin(), old_texts.end());
  const Items new_items(new_texts.begin(), new_texts.end());
  // Only the number of include folders is in the Key. Their real names tell which one is new,
  // unless the others have moved too.
  const std::vector<Edit> keyed = EditsBetween(kept(before), kept(after));
  const std::vector<Edit> spelled = EditsBetween(old_items, new_items);
  AddEdits(explanation, v1::Difference::KIND_OPTION, "", old_items, new_items,
           !spelled.empty() && spelled.size() <= keyed.size() ? spelled : keyed);
}

void AddTextDifferences(Kind kind, const v1::Recipe::Text& before, const v1::Recipe::Text& after,
                        v1::Explanation& explanation) {
  if (before.digest() == after.digest()) return;
  if (!before.has_content() || !after.has_content()) {
    return AddDifference(explanation, kind, after.name(), ShortDigest(before.digest()),
                         ShortDigest(after.digest()));
  }
  const Items old_lines = absl::StrSplit(before.content(), '\n');
  const Items new_lines = absl::StrSplit(after.content(), '\n');
  AddEdits(explanation, kind, after.name(), old_lines, new_lines,
           EditsBetween(old_lines, new_lines));
}

void AddHeaderDifferences(const v1::Recipe& before, const v1::Recipe& after,
                          v1::Explanation& explanation) {
  Items old_names;
  Items new_names;
  absl::flat_hash_map<absl::string_view, const v1::Recipe::Text*> old_texts;
  for (const v1::Recipe::Text& header : before.headers()) {
    old_texts.emplace(old_names.emplace_back(header.name()), &header);
  }
  for (const v1::Recipe::Text& header : after.headers()) {
    const auto old = old_texts.find(new_names.emplace_back(header.name()));
    if (old != old_texts.end())
      AddTextDifferences(v1::Difference::KIND_HEADER, *old->second, header, explanation);
  }
  for (const Edit& edit : EditsBetween(old_names, new_names)) {
    const auto kind = v1::Difference::KIND_HEADER;
    if (edit.before) AddDifference(explanation, kind, old_names[*edit.before], "given here", "");
    if (edit.after) AddDifference(explanation, kind, new_names[*edit.after], "", "given here");
  }
}

void AddPartDifferences(const v1::Recipe& before, const v1::Recipe& after,
                        v1::Explanation& explanation) {
  std::map<absl::string_view, std::pair<absl::string_view, absl::string_view>> digests;
  for (const v1::Recipe::Text& part : before.key_parts())
    digests[part.name()].first = part.digest();
  for (const v1::Recipe::Text& part : after.key_parts())
    digests[part.name()].second = part.digest();
  for (const auto& [name, both] : digests) {
    if (both.first != both.second)
      AddDifference(explanation, v1::Difference::KIND_PART, name, both.first, both.second);
  }
}

// What a Lookup is about, for people.
std::string SubjectOf(const v1::Recipe& recipe, absl::string_view path) {
  const bool about_name =
      absl::ConsumePrefix(&path, kSpellingPrefix) || absl::ConsumeSuffix(&path, kRealPathSuffix);
  return absl::StrCat(about_name ? "the path of " : "", WithRealFolder(recipe, path));
}

// A Lookup's answer, as readable text.
std::string AnswerText(const Lookups& part, const v1::Lookup& lookup, bool timestamps,
                       const v1::Recipe& recipe) {
  if (lookup.kind() == v1::Lookup::KIND_ABSENT) return "absent";
  if (lookup.kind() == v1::Lookup::KIND_REFUSED) return lookup.refusal();
  std::string text =
      lookup.kind() == v1::Lookup::KIND_FOLDER ? "a folder" : ShortDigest(lookup.digest());
  if (timestamps && lookup.kind() == v1::Lookup::KIND_FILE)
    absl::StrAppend(&text, ", mtime ", lookup.mtime());
  if (lookup.same_as() > 0 && lookup.same_as() <= static_cast<uint32_t>(part.size())) {
    absl::StrAppend(&text, ", the same file as ",
                    WithRealFolder(recipe, part[static_cast<int>(lookup.same_as()) - 1].path()));
  }
  return text;
}

}  // namespace

void AddKeyDifferences(const v1::Recipe& before, const v1::Recipe& after,
                       v1::Explanation& explanation) {
  const auto compare = [&](Kind kind, const char* what, const std::string& old,
                           const std::string& now) {
    if (old != now) AddDifference(explanation, kind, what, old, now);
  };
  const auto toolkit = [](const v1::Recipe& recipe) {
    return absl::StrCat(recipe.summary().toolkit(), " (", ShortDigest(recipe.toolkit_digest()),
                        ")");
  };
  if (before.toolkit_digest() != after.toolkit_digest()) {
    compare(v1::Difference::KIND_TOOLKIT, "", toolkit(before), toolkit(after));
  }
  AddOptionDifferences(before, after, explanation);
  const Items old_names(before.name_expressions().begin(), before.name_expressions().end());
  const Items new_names(after.name_expressions().begin(), after.name_expressions().end());
  AddEdits(explanation, v1::Difference::KIND_NAME_EXPRESSION, "", old_names, new_names,
           EditsBetween(old_names, new_names));
  // If only one has real paths, the option that asks for them is the cause.
  if (before.keyed_directory().empty() == after.keyed_directory().empty()) {
    compare(v1::Difference::KIND_LOCATION, "program name", before.keyed_name(), after.keyed_name());
    compare(v1::Difference::KIND_LOCATION, "working directory", before.keyed_directory(),
            after.keyed_directory());
  }
  AddPartDifferences(before, after, explanation);
  AddHeaderDifferences(before, after, explanation);
  AddTextDifferences(v1::Difference::KIND_SOURCE, before.source(), after.source(), explanation);
}

void AddFileDifferences(const v1::LookupSet& before, const v1::LookupSet& after,
                        const v1::Recipe& recipe, v1::Explanation& explanation) {
  const bool timestamps = before.timestamps() && after.timestamps();
  for (const auto& [old_part, new_part] : {std::pair(&before.client(), &after.client()),
                                           std::pair(&before.toolkit(), &after.toolkit())}) {
    absl::flat_hash_map<absl::string_view, const v1::Lookup*> old_lookups;
    for (const v1::Lookup& lookup : *old_part) old_lookups.emplace(lookup.path(), &lookup);
    for (const v1::Lookup& lookup : *new_part) {
      const auto old = old_lookups.find(lookup.path());
      if (old == old_lookups.end()) continue;
      const std::string was = AnswerText(*old_part, *old->second, timestamps, recipe);
      const std::string is = AnswerText(*new_part, lookup, timestamps, recipe);
      if (was == is) continue;
      AddDifference(explanation, v1::Difference::KIND_FILE, SubjectOf(recipe, lookup.path()), was,
                    is);
    }
  }
}

}  // namespace cubind
