#include "server/lookup/lookup_source.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/files/clock.h"

namespace cubind {
namespace {

absl::Status CheckAnswered(int answers, int questions) {
  if (answers == questions) return absl::OkStatus();
  return InvalidRequest("the client gave ", answers, " answers to ", questions, " questions");
}

// A compile keeps every Lookup until it ends.
absl::Status CheckLookup(const v1::Lookup& lookup) {
  if (!v1::Lookup::Kind_IsValid(lookup.kind())) return InvalidRequest("unknown kind of Lookup");
  constexpr size_t kLargestLookup = 4096;
  if (lookup.ByteSizeLong() <= kLargestLookup) return absl::OkStatus();
  return LimitExceeded("a Lookup in an Answer may have ", kLargestLookup, " bytes at most");
}

}  // namespace

v1::Question LookupSource::NewQuestion() const {
  v1::Question question;
  const std::vector<v1::Mount>& mounts = locations_.client_mounts();
  question.mutable_mounts()->Add(mounts.begin(), mounts.end());
  question.set_size_limit(size_limit_);
  return question;
}

// `link/..` is beside the link's target, wherever that is.
bool LookupSource::ClimbsFromSymlink(const std::string& path) {
  for (size_t at = 0; (at = path.find("/..", at)) != std::string::npos; ++at) {
    std::string before = path.substr(0, at);
    while (before.ends_with("/") || before.ends_with("/.")) before.pop_back();
    const auto [known, added] = is_symlink_.try_emplace(before);
    struct stat status {};
    if (added) known->second = lstat(before.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
    if (known->second) return true;
  }
  return false;
}

time_t LookupSource::Now() {
  if (now_) return *now_;
  v1::Question question = NewQuestion();
  question.add_paths(kClockPath);
  // The daemon's clock stands in for a client that has none to give, as in the unary call.
  const v1::Answer answer = caller_.Ask(question).value_or(v1::Answer());
  const bool given =
      answer.lookups_size() == 1 && answer.lookups(0).kind() == v1::Lookup::KIND_FOLDER;
  return now_.emplace(given ? answer.lookups(0).mtime() : LocalClock().mtime());
}

bool LookupSource::IsClock(absl::string_view path) const {
  const absl::string_view folder = locations_.built_in_folder().path;
  return !folder.empty() && absl::ConsumePrefix(&path, folder) && absl::ConsumePrefix(&path, "/") &&
         (path == kDateFile || path == kTimeFile);
}

std::optional<std::string> LookupSource::ReadClock(absl::string_view path) {
  if (!IsClock(path)) return std::nullopt;
  const time_t now = Now();
  tm parts{};
  gmtime_r(&now, &parts);
  std::array<char, 32> text{};
  return std::string(text.data(),
                     strftime(text.data(), text.size(),
                              absl::EndsWith(path, kDateFile) ? "%b %e %Y" : "%T", &parts));
}

FileFacts LookupSource::ExamineToolkit(FileIndex::Scan& scan, const std::string& path) {
  if (const std::optional<std::string> clock = ReadClock(path)) {
    return {.kind = v1::Lookup::KIND_FILE,
            .stamp = {.inode = std::hash<std::string>()(path), .size = clock->size()},
            .digest = Digest::Of(*clock)};
  }
  if (std::optional<FileFacts> facts = ExamineBuiltIn(locations_.built_in_folder(), path))
    return *std::move(facts);
  const std::string real = locations_.ToolkitPath(path);
  return real.empty() || ClimbsFromSymlink(real) ? FileFacts{} : scan.Examine(real);
}

std::string LookupSource::ReadToolkit(const std::string& path) {
  if (std::optional<std::string> clock = ReadClock(path)) return *std::move(clock);
  if (const auto content = locations_.built_in_folder().ContentAt(path))
    return std::string(*content);
  return ReadFile(locations_.ToolkitPath(path), size_limit_).value_or("");
}

absl::StatusOr<std::optional<size_t>> LookupSource::FirstMatch(const std::vector<SetPtr>& sets) {
  FileIndex::Scan scan(toolkit_files_, size_limit_);
  const auto examine = [&](const std::string& path) { return ExamineToolkit(scan, path); };
  // One Key's sets mostly differ in the client's files alone, and may have thousands of others.
  absl::flat_hash_map<std::string, FileFacts> examined;
  const auto examine_once = [&](const std::string& path) {
    if (sets.size() == 1) return examine(path);
    const auto [known, added] = examined.try_emplace(path);
    if (added) known->second = examine(path);
    return known->second;
  };
  std::vector<size_t> open;
  for (size_t i = 0; i < sets.size(); ++i) {
    const v1::LookupSet& set = sets[i]->lookups;
    if (!GivesLookups(set.toolkit(), set.timestamps(), examine_once)) continue;
    if (set.client().empty()) return i;
    open.push_back(i);
  }
  for (const bool send_sets : {false, true}) {
    if (open.empty()) break;
    v1::Question question = NewQuestion();
    // A set may have ten thousand Lookups, so the Question borrows it.
    const absl::Cleanup give_back = [&] {
      for (v1::Candidate& candidate : *question.mutable_candidates())
        candidate.unsafe_arena_release_set();
    };
    for (const size_t i : open) {
      v1::Candidate& candidate = *question.add_candidates();
      candidate.set_digest(sets[i]->digest.bytes());
      if (send_sets)
        candidate.unsafe_arena_set_allocated_set(const_cast<v1::LookupSet*>(&sets[i]->lookups));
    }
    CUBIND_ASSIGN_OR_RETURN(const v1::Answer answer, caller_.Ask(question));
    std::vector<size_t> unknown;
    for (int i = 0; i < std::min(answer.verdicts_size(), question.candidates_size()); ++i) {
      if (answer.verdicts(i) == v1::Answer::VERDICT_MATCH) return open[i];
      if (answer.verdicts(i) == v1::Answer::VERDICT_UNKNOWN) unknown.push_back(open[i]);
    }
    open = std::move(unknown);
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<v1::Lookup>> LookupSource::Examine(
    const std::vector<std::string>& paths) {
  v1::Question question = NewQuestion();
  for (const std::string& path : paths) {
    if (!locations_.InToolkit(path)) question.add_paths(path);
  }
  v1::Answer answer;
  if (!question.paths().empty()) {
    CUBIND_ASSIGN_OR_RETURN(answer, caller_.Ask(question));
    CUBIND_RETURN_IF_ERROR(CheckAnswered(answer.lookups_size(), question.paths_size()));
  }
  FileIndex::Scan scan(toolkit_files_, size_limit_);
  std::vector<v1::Lookup> lookups;
  lookups.reserve(paths.size());
  int next = 0;
  for (const std::string& path : paths) {
    const bool ours = locations_.InToolkit(path);
    v1::Lookup& lookup = lookups.emplace_back(ours ? ExamineToolkit(scan, path).ToLookup()
                                                   : std::move(*answer.mutable_lookups(next++)));
    CUBIND_RETURN_IF_ERROR(CheckLookup(lookup));
    lookup.set_path(path);
    // Two machines' files are never the same file, whatever their inodes.
    if (lookup.kind() != v1::Lookup::KIND_ABSENT) lookup.mutable_file_id()->push_back(ours ? 1 : 0);
  }
  return lookups;
}

absl::StatusOr<std::vector<std::string>> LookupSource::Read(const std::vector<std::string>& paths) {
  v1::Question question = NewQuestion();
  for (const std::string& path : paths) {
    if (!locations_.InToolkit(path)) question.add_contents(path);
  }
  v1::Answer answer;
  if (!question.contents().empty()) {
    CUBIND_ASSIGN_OR_RETURN(answer, caller_.Ask(question));
    CUBIND_RETURN_IF_ERROR(CheckAnswered(answer.contents_size(), question.contents_size()));
  }
  std::vector<std::string> contents;
  contents.reserve(paths.size());
  int next = 0;
  for (const std::string& path : paths) {
    contents.push_back(locations_.InToolkit(path) ? ReadToolkit(path)
                                                  : std::move(*answer.mutable_contents(next++)));
  }
  return contents;
}

}  // namespace cubind
