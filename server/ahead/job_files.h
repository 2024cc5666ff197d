#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "common/base/mutex.h"
#include "server/lookup/caller.h"
#include "server/worker/pipe.h"

namespace cubind {

// A job's files, for compiles that have no client of their own. Only a process that is waiting for
// a reply can answer Questions, so those compiles borrow the stream of a request that has missed.
// Answers are remembered for the times when no request is waiting.
//
// A remembered answer may be out of date. The result is stored with the Lookups that it was
// compiled from, so it then matches no request. Thread-safe.
class JobFiles {
 public:
  // Stands in for the Caller of a live request, and remembers its answers.
  class Lender final : public Caller {
   public:
    Lender(JobFiles& files, Caller& caller, const std::string& working_directory)
        : files_(files), caller_(caller), working_directory_(working_directory) {}
    Lender(const Lender&) = delete;
    // Waits for a borrowed round trip that is under way.
    ~Lender() override;

    // From now on, others may use the stream.
    void Lend();

    absl::StatusOr<v1::Answer> Ask(const v1::Question& question) override;
    absl::Status Check() override { return caller_.Check(); }
    bool Holds(const Digest& set) override { return caller_.Holds(set); }

   private:
    JobFiles& files_;
    Caller& caller_;
    const std::string& working_directory_;
    bool lent_ = false;
  };

  // The Caller of a compile that has no client. A path that nobody can answer for is reported as
  // refused, which is no error unless the compiler needs it.
  class Borrower final : public Caller {
   public:
    // It waits briefly for a stream, while `may_wait` holds.
    Borrower(JobFiles& files, const std::string& working_directory, Tick check,
             std::function<bool()> may_wait)
        : files_(files),
          working_directory_(working_directory),
          check_(std::move(check)),
          may_wait_(std::move(may_wait)) {}

    absl::StatusOr<v1::Answer> Ask(const v1::Question& question) override;
    absl::Status Check() override { return check_(); }
    // Whether something went unanswered.
    bool starved() const { return starved_; }

   private:
    v1::Answer::Verdict Judge(const v1::Question& question, const v1::LookupSet& set);
    // The answers for paths as the compiler spells them.
    std::vector<v1::Lookup> Examine(const v1::Question& question, std::vector<std::string> paths);
    // `make_question` is called once it is this borrower's turn.
    v1::Answer Borrow(absl::FunctionRef<v1::Question()> make_question);

    JobFiles& files_;
    const std::string& working_directory_;
    const Tick check_;
    const std::function<bool()> may_wait_;
    std::atomic<bool> starved_ = false;
  };

  // How many streams have been lent, and how many remembered answers have proved out of date.
  uint64_t loans() const { return loans_; }
  uint64_t changes() const { return changes_; }

 private:
  void Remember(const v1::Question& question, const std::string& working_directory,
                const v1::Answer& answer);

  std::atomic<uint64_t> loans_ = 0;
  std::atomic<uint64_t> changes_ = 0;
  Mutex mutex_;
  CondVar changed_;
  // By the client's absolute path.
  absl::flat_hash_map<std::string, v1::Lookup> answers_ ABSL_GUARDED_BY(mutex_);
  uint64_t answer_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::list<Caller*> streams_ ABSL_GUARDED_BY(mutex_);
  // One borrower asks at a time, so a live request is never behind more than one.
  Caller* borrowed_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::chrono::steady_clock::time_point last_returned_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
