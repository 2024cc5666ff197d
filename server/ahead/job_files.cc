#include "server/ahead/job_files.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "common/files/file_index.h"
#include "common/files/mounts.h"

namespace cubind {
namespace {

// About 50,000 paths.
constexpr uint64_t kMostAnswerBytes = uint64_t{16} << 20;
// How long after one request the job's next may be expected.
constexpr std::chrono::seconds kGapBetweenRequests(1);

FileFacts FactsOf(const v1::Lookup& answer) {
  return {.kind = answer.kind(),
          .stamp = {.inode = absl::Hash<std::string>()(answer.file_id()),
                    .mtime_ns = static_cast<int64_t>(static_cast<uint64_t>(answer.mtime()) *
                                                     1'000'000'000)},
          .digest = Digest::FromBytes(answer.digest())};
}

}  // namespace

void JobFiles::Remember(const v1::Question& question, const std::string& working_directory,
                        const v1::Answer& answer) {
  MutexLock lock(mutex_);
  for (int i = 0; i < std::min(question.paths_size(), answer.lookups_size()); ++i) {
    const v1::Lookup& lookup = answer.lookups(i);
    // Another request of the job may be allowed to read it.
    if (lookup.kind() == v1::Lookup::KIND_REFUSED) continue;
    if (answer_bytes_ > kMostAnswerBytes) {
      answers_.clear();
      answer_bytes_ = 0;
    }
    const auto [known, added] =
        answers_.try_emplace(ClientPath(question.mounts(), working_directory, question.paths(i)));
    if (!added &&
        (known->second.kind() != lookup.kind() || known->second.digest() != lookup.digest()))
      ++changes_;
    answer_bytes_ += added ? known->first.size() + sizeof *known : 0;
    answer_bytes_ += lookup.ByteSizeLong() - known->second.ByteSizeLong();
    known->second = lookup;
  }
}

JobFiles::Lender::~Lender() {
  if (!lent_) return;
  MutexLock lock(files_.mutex_);
  files_.streams_.remove(&caller_);
  files_.last_returned_ = std::chrono::steady_clock::now();
  while (files_.borrowed_ == &caller_) files_.changed_.wait(files_.mutex_);
}

void JobFiles::Lender::Lend() {
  MutexLock lock(files_.mutex_);
  if (std::exchange(lent_, true)) return;
  files_.streams_.push_back(&caller_);
  ++files_.loans_;
  files_.changed_.notify_all();
}

absl::StatusOr<v1::Answer> JobFiles::Lender::Ask(const v1::Question& question) {
  CUBIND_ASSIGN_OR_RETURN(v1::Answer answer, caller_.Ask(question));
  if (!question.paths().empty()) files_.Remember(question, working_directory_, answer);
  return answer;
}

absl::StatusOr<v1::Answer> JobFiles::Borrower::Ask(const v1::Question& question) {
  CUBIND_RETURN_IF_ERROR(Check());
  v1::Answer answer;
  for (const v1::Candidate& candidate : question.candidates()) {
    answer.add_verdicts(candidate.has_set() ? Judge(question, candidate.set())
                                            : v1::Answer::VERDICT_UNKNOWN);
    if (*answer.verdicts().rbegin() == v1::Answer::VERDICT_MATCH) break;
  }
  for (v1::Lookup& lookup : Examine(question, {question.paths().begin(), question.paths().end()})) {
    *answer.add_lookups() = std::move(lookup);
  }
  if (question.contents().empty()) return answer;
  answer = Borrow([&] {
    v1::Question absolute = question;
    absolute.clear_mounts();
    for (std::string& path : *absolute.mutable_contents())
      path = ClientPath(question.mounts(), working_directory_, path);
    return absolute;
  });
  while (answer.contents_size() < question.contents_size()) answer.add_contents();
  return answer;
}

v1::Answer::Verdict JobFiles::Borrower::Judge(const v1::Question& question,
                                              const v1::LookupSet& set) {
  std::vector<std::string> paths;
  for (const v1::Lookup& lookup : set.client()) paths.push_back(lookup.path());
  const std::vector<v1::Lookup> answers = Examine(question, std::move(paths));
  auto next = answers.begin();
  return GivesLookups(set.client(), set.timestamps(),
                      [&](const std::string&) { return FactsOf(*next++); })
             ? v1::Answer::VERDICT_MATCH
             : v1::Answer::VERDICT_MISMATCH;
}

std::vector<v1::Lookup> JobFiles::Borrower::Examine(const v1::Question& question,
                                                    std::vector<std::string> paths) {
  for (std::string& path : paths) path = ClientPath(question.mounts(), working_directory_, path);
  const auto ask_for_unknown = [&] {
    v1::Question unknown;
    unknown.set_size_limit(question.size_limit());
    MutexLock lock(files_.mutex_);
    for (const std::string& path : paths) {
      if (!files_.answers_.contains(path)) unknown.add_paths(path);
    }
    return unknown;
  };
  if (!ask_for_unknown().paths().empty()) Borrow(ask_for_unknown);

  std::vector<v1::Lookup> lookups(paths.size());
  MutexLock lock(files_.mutex_);
  for (size_t i = 0; i < paths.size(); ++i) {
    if (const auto known = files_.answers_.find(paths[i]); known != files_.answers_.end()) {
      lookups[i] = known->second;
    } else {
      lookups[i].set_kind(v1::Lookup::KIND_REFUSED);
      lookups[i].set_refusal("no process of the job has answered for this path");
    }
  }
  return lookups;
}

v1::Answer JobFiles::Borrower::Borrow(absl::FunctionRef<v1::Question()> make_question) {
  Caller* stream = nullptr;
  while (stream == nullptr) {
    const bool stopped = !check_().ok();
    const bool may_wait = may_wait_();
    MutexLock lock(files_.mutex_);
    const bool expected =
        may_wait && std::chrono::steady_clock::now() < files_.last_returned_ + kGapBetweenRequests;
    if (stopped || (files_.streams_.empty() && !expected)) {
      starved_ = true;
      return {};
    }
    if (files_.streams_.empty() || files_.borrowed_ != nullptr) {
      files_.changed_.wait_for(files_.mutex_, kTickInterval);
    } else {
      stream = files_.borrowed_ = files_.streams_.back();
    }
  }
  const v1::Question question = make_question();
  absl::StatusOr<v1::Answer> answer = v1::Answer();
  if (!question.paths().empty() || !question.contents().empty()) answer = stream->Ask(question);
  if (answer.ok()) files_.Remember(question, "", *answer);
  if (!answer.ok()) starved_ = true;
  MutexLock lock(files_.mutex_);
  files_.borrowed_ = nullptr;
  files_.changed_.notify_all();
  return std::move(answer).value_or(v1::Answer());
}

}  // namespace cubind
