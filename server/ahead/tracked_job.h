#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/ahead/background_call.h"
#include "server/ahead/predictor.h"

namespace cubind {

// What the daemon knows of one job, and does for it in the background. Except where noted, it is
// for the JobTracker's own thread.
class TrackedJob {
 public:
  // `wake` is called when a background call ends.
  TrackedJob(Compiler& compiler, Tenant tenant, Store& sequences, const v1::JobInfo& info,
             std::function<void()> wake);
  ~TrackedJob();

  // These two are thread-safe. Claim is true once for each Key that a guess has compiled.
  JobFiles& files() { return files_; }
  bool Claim(const std::string& key);

  // A live request arrives, perhaps misses, and is answered. Requested returns its signature.
  std::string Requested(const v1::Request& request);
  void Missed(const std::string& signature, const v1::Request& request);
  void Answered(const std::string& signature, uint64_t compile_micros);
  // Queues the full build of a request that was answered with a quick image.
  void AddFullBuild(const v1::Request& request);
  void NoteCompile() { recorder_.NoteCompile(); }
  // `shares` is for when the job may have made its last request.
  void SaveSequence(bool shares) {
    recorder_.Save();
    if (shares) recorder_.Share();
  }

  // Notes the calls that have ended, and cancels those that are of no more use. `silence` is the
  // time for which the job has had no request.
  void Review(std::chrono::steady_clock::duration silence);
  // Starts one background call, if there is work and room for it.
  bool StartOne();

  // Whether it has background calls, or may have soon.
  bool busy() const { return working() || (MayGuess() && predictor_.HasMoreToCompile()); }
  bool working() const { return !calls_.empty() || !full_builds_.empty(); }
  bool process_exited() const { return process_exited_; }

 private:
  void Finish(BackgroundCall& call);
  bool MayGuess() const;
  void Start(BackgroundCall::Kind kind, Predictor::Prediction work, std::unique_ptr<IdleTurn> turn);
  bool ProcessRuns() const;

  Compiler& compiler_;
  const Tenant tenant_;
  const v1::JobInfo info_;
  const std::function<void()> wake_;
  Counters& counters_;
  // Whether this daemon can see the job's first process.
  const bool watched_;
  bool process_exited_ = false;
  std::chrono::steady_clock::time_point process_checked_;
  bool ended_ = false;
  bool pausing_ = false;

  SequenceRecorder recorder_;
  Predictor predictor_;
  JobFiles files_;
  // The counts of `files_` at the last Review.
  uint64_t loans_ = 0;
  uint64_t changes_ = 0;
  // Items that wait for the job's next miss, which brings a client to ask.
  std::vector<std::string> starved_;
  // Guesses that are running or have compiled.
  size_t guesses_ = 0;

  std::deque<v1::Request> full_builds_;
  uint64_t full_build_bytes_ = 0;

  Mutex mutex_;
  absl::flat_hash_set<std::string> unclaimed_ ABSL_GUARDED_BY(mutex_);
  std::atomic<size_t> claimed_ = 0;

  // Last, because their threads use the rest.
  std::list<BackgroundCall> calls_;
};

}  // namespace cubind
