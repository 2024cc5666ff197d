#include "server/lookup/guest_caller.h"

#include <algorithm>
#include <memory>

#include "absl/container/flat_hash_set.h"
#include "common/base/paths.h"

namespace cubind {
namespace {

v1::Question BlankOf(const v1::Question& question) {
  v1::Question blank;
  *blank.mutable_mounts() = question.mounts();
  blank.set_size_limit(question.size_limit());
  return blank;
}

// It differs from any file's digest. Otherwise a file that spells out a set would prove that set.
std::string NameOfSet(const v1::Candidate& candidate) { return "set " + candidate.digest(); }

}  // namespace

void GuestCaller::SetProven(const std::string& digest, uint64_t size) {
  std::string key = guest_ + digest;
  proofs_.Put(key, std::make_shared<const uint64_t>(size), 2 * key.size());
}

absl::StatusOr<v1::Answer> GuestCaller::Ask(const v1::Question& question) {
  if (guest_.empty() || !question.contents().empty()) return client_.Ask(question);
  return question.candidates().empty() ? AskForLookups(question) : AskForVerdicts(question);
}

absl::StatusOr<v1::Answer> GuestCaller::AskForLookups(const v1::Question& question) {
  CUBIND_ASSIGN_OR_RETURN(v1::Answer answer, client_.Ask(question));
  CUBIND_RETURN_IF_ERROR(FetchUnproven(question, answer));
  for (v1::Lookup& lookup : *answer.mutable_lookups()) {
    if (const Proofs::Pointer size = proofs_.Get(guest_ + lookup.digest())) {
      // The size is in no Lookup set, so a false one must not shape a result that others get.
      lookup.set_size(*size);
    } else if (!lookup.digest().empty()) {
      // No text has this digest, so a compile finds that the file changed while it was being read.
      lookup.set_digest(Digest().bytes());
    }
  }
  return answer;
}

absl::Status GuestCaller::FetchUnproven(const v1::Question& question, const v1::Answer& answer) {
  constexpr uint64_t kBatchBytes = uint64_t{4} << 20;
  const int count = std::min(question.paths_size(), answer.lookups_size());
  absl::flat_hash_set<absl::string_view> asked;
  for (int next = 0; next < count;) {
    v1::Question batch = BlankOf(question);
    std::vector<const std::string*> digests;
    for (uint64_t bytes = 0; next < count && bytes < kBatchBytes; ++next) {
      const v1::Lookup& file = answer.lookups(next);
      if (file.kind() != v1::Lookup::KIND_FILE || file.size() > question.size_limit() ||
          IsProven(file.digest()) || !asked.insert(file.digest()).second) {
        continue;
      }
      batch.add_contents(question.paths(next));
      digests.push_back(&file.digest());
      bytes += file.size();
    }
    if (digests.empty()) break;
    CUBIND_ASSIGN_OR_RETURN(v1::Answer sent, client_.Ask(batch));
    for (int i = 0; i < std::min(sent.contents_size(), batch.contents_size()); ++i) {
      const HeaderTexts::Pointer text = KeepHeaderText(
          texts_, *digests[i], std::move(*sent.mutable_contents(i)), question.size_limit());
      if (text != nullptr) SetProven(*digests[i], text->content.size());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Answer> GuestCaller::AskForVerdicts(const v1::Question& question) {
  if (std::ranges::all_of(question.candidates(),
                          [&](const v1::Candidate& one) { return IsProven(NameOfSet(one)); })) {
    return client_.Ask(question);
  }
  const v1::Question blank = BlankOf(question);
  v1::Answer answer;
  for (const v1::Candidate& candidate : question.candidates()) {
    CUBIND_ASSIGN_OR_RETURN(const v1::Answer::Verdict verdict, AskForVerdict(blank, candidate));
    answer.add_verdicts(verdict);
    if (verdict == v1::Answer::VERDICT_MATCH) break;
  }
  return answer;
}

absl::StatusOr<v1::Answer::Verdict> GuestCaller::AskForVerdict(const v1::Question& blank,
                                                               const v1::Candidate& candidate) {
  if (!IsProven(NameOfSet(candidate))) {
    if (!candidate.has_set()) return v1::Answer::VERDICT_UNKNOWN;
    CUBIND_ASSIGN_OR_RETURN(const bool proven, ProveSet(blank, candidate.set()));
    if (!proven) return v1::Answer::VERDICT_MISMATCH;
    SetProven(NameOfSet(candidate), 0);
  }
  v1::Question question = blank;
  *question.add_candidates() = candidate;
  CUBIND_ASSIGN_OR_RETURN(const v1::Answer answer, client_.Ask(question));
  return answer.verdicts().empty() ? v1::Answer::VERDICT_MISMATCH : answer.verdicts(0);
}

// A path may come from a stranger's header, so it is asked for only once the guest could know it:
// when every file that the compiler read before it is proven, or a proven file includes its name.
absl::StatusOr<bool> GuestCaller::ProveSet(const v1::Question& blank, const v1::LookupSet& set) {
  std::vector<const v1::Lookup*> unproven;
  std::vector<const v1::Lookup*> batch;
  for (const v1::Lookup& lookup : set.client()) {
    if (lookup.kind() != v1::Lookup::KIND_FILE) continue;
    (IsProven(lookup.digest()) ? batch : unproven).push_back(&lookup);
  }
  absl::flat_hash_set<std::string> included;
  while (!unproven.empty()) {
    for (const v1::Lookup* file : batch) {
      const HeaderTexts::Pointer text = texts_.Get(file->digest());
      if (text == nullptr) continue;
      for (const Include& include : text->includes) included.emplace(BaseNameOf(include.name));
    }
    const auto later = std::stable_partition(
        unproven.begin() + 1, unproven.end(),
        [&](const v1::Lookup* file) { return included.contains(BaseNameOf(file->path())); });
    batch.assign(unproven.begin(), later);
    unproven.erase(unproven.begin(), later);
    CUBIND_ASSIGN_OR_RETURN(const bool proven, ProveFiles(blank, batch));
    if (!proven) return false;
  }
  return true;
}

absl::StatusOr<bool> GuestCaller::ProveFiles(const v1::Question& blank,
                                             const std::vector<const v1::Lookup*>& files) {
  v1::Question question = blank;
  for (const v1::Lookup* file : files) question.add_paths(file->path());
  CUBIND_ASSIGN_OR_RETURN(const v1::Answer answer, AskForLookups(question));
  return std::ranges::equal(answer.lookups(), files, {}, &v1::Lookup::digest, &v1::Lookup::digest);
}

}  // namespace cubind
