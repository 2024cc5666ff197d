#include "client/session/answerer.h"

#include <algorithm>

#include "common/files/clock.h"
#include "common/files/mounts.h"

namespace cubind {

uint64_t HeldBytes(const v1::LookupSet& set) {
  constexpr uint64_t kUsualLookup = 300;
  return kUsualLookup * (1 + set.client_size() + set.toolkit_size());
}

LookupSetCache::Pointer Answerer::SetOf(v1::Candidate& candidate) const {
  if (candidate.has_set()) {
    LookupSetCache::Pointer set(candidate.release_set());
    sets_.Put(candidate.digest(), set, std::max<uint64_t>(HeldBytes(*set), set->ByteSizeLong()));
    return set;
  }
  for (const auto& [digest, matched] : matched_) {
    if (digest == candidate.digest()) return matched;
  }
  return sets_.Get(candidate.digest());
}

v1::Answer Answerer::Answer(v1::Question& question, FileSource& files, BatchFileCache* file_cache) {
  const auto resolve = [&](const std::string& path) {
    return ClientPath(question.mounts(), working_directory_, path);
  };
  const auto examine = [&](const std::string& path) { return files.Examine(resolve(path)); };
  const auto recall = [&](const std::string& path) {
    return file_cache == nullptr ? examine(path) : file_cache->Examine(resolve(path), files);
  };

  v1::Answer answer;
  for (v1::Candidate& candidate : *question.mutable_candidates()) {
    LookupSetCache::Pointer set = SetOf(candidate);
    if (set == nullptr) {
      answer.add_verdicts(v1::Answer::VERDICT_UNKNOWN);
    } else if (GivesLookups(set->client(), set->timestamps(), recall)) {
      answer.add_verdicts(v1::Answer::VERDICT_MATCH);
      matched_.emplace_back(candidate.digest(), std::move(set));
      break;
    } else {
      answer.add_verdicts(v1::Answer::VERDICT_MISMATCH);
    }
  }
  for (const std::string& path : question.paths())
    *answer.add_lookups() = path == kClockPath ? LocalClock() : examine(path).ToLookup();
  for (const std::string& path : question.contents()) {
    answer.add_contents(files.Read(resolve(path)).value_or(""));
  }
  return answer;
}

void Answerer::CompleteReads(v1::Reply& reply) const {
  for (v1::Reads& reads : *reply.mutable_reads()) {
    if (reads.lookups().has_set()) continue;
    const LookupSetCache::Pointer set = SetOf(*reads.mutable_lookups());
    if (set != nullptr) *reads.mutable_lookups()->mutable_set() = *set;
  }
}

}  // namespace cubind
