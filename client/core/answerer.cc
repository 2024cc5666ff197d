#include "client/core/answerer.h"

#include <memory>

#include "client/core/mounts.h"

namespace cubind {

LookupSetCache::Pointer Answerer::SetOf(v1::Candidate& candidate) {
  if (!candidate.has_set()) return sets_.Get(candidate.digest());
  LookupSetCache::Pointer set(candidate.release_set());
  // A parsed Lookup, with its strings, takes about this much more than its bytes on the wire.
  constexpr size_t kLookupOverhead = 200;
  const size_t lookups = set->client_size() + set->toolkit_size();
  sets_.Put(candidate.digest(), set, set->ByteSizeLong() + lookups * kLookupOverhead);
  return set;
}

v1::Answer Answerer::Answer(v1::Question& question, FileSource& files) {
  const auto resolve = [&](const std::string& path) {
    return ClientPath(question.mounts(), working_directory_, path);
  };
  const auto examine = [&](const std::string& path) { return files.Examine(resolve(path)); };

  v1::Answer answer;
  for (v1::Candidate& candidate : *question.mutable_candidates()) {
    LookupSetCache::Pointer set = SetOf(candidate);
    if (set == nullptr) {
      answer.add_verdicts(v1::Answer::VERDICT_UNKNOWN);
    } else if (GivesLookups(set->client(), set->timestamps(), examine)) {
      answer.add_verdicts(v1::Answer::VERDICT_MATCH);
      matched_.emplace_back(candidate.digest(), std::move(set));
      break;
    } else {
      answer.add_verdicts(v1::Answer::VERDICT_MISMATCH);
    }
  }
  for (const std::string& path : question.paths()) *answer.add_lookups() = examine(path).ToLookup();
  for (const std::string& path : question.contents()) {
    answer.add_contents(files.Read(resolve(path)).value_or(""));
  }
  return answer;
}

void Answerer::CompleteReads(v1::Reply& reply) const {
  for (v1::Reads& reads : *reply.mutable_reads()) {
    if (reads.lookups().has_set()) continue;
    LookupSetCache::Pointer set = sets_.Get(reads.lookups().digest());
    for (const auto& [digest, matched] : matched_) {
      if (digest == reads.lookups().digest()) set = matched;
    }
    if (set != nullptr) *reads.mutable_lookups()->mutable_set() = *set;
  }
}

}  // namespace cubind
