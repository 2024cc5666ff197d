#include "server/ahead/tracked_job.h"

#include <algorithm>
#include <utility>

#include "common/base/process_info.h"

namespace cubind {
namespace {

using Kind = BackgroundCall::Kind;

// A job whose process cannot be seen counts as ended after this long without a request.
constexpr std::chrono::seconds kSilenceOfEndedJob(10);
// After this long without a request, a full build may take the last free worker.
constexpr std::chrono::seconds kSilenceOfPausedJob(1);
// After this many misses in a row outside the sequence, no guess starts. One more cancels them.
constexpr int kMostStrays = 2;
// No guess starts while this many wait for a client.
constexpr size_t kMostStarved = 4;
constexpr ptrdiff_t kMostFetches = 8;
constexpr uint64_t kMostFullBuildBytes = uint64_t{32} << 20;

}  // namespace

TrackedJob::TrackedJob(Compiler& compiler, Tenant tenant, Store& sequences, const v1::JobInfo& info,
                       std::function<void()> wake)
    : compiler_(compiler),
      tenant_(std::move(tenant)),
      info_(info),
      wake_(std::move(wake)),
      counters_(compiler.tenants().CountersOf(tenant_)),
      watched_(ProcessRuns()),
      recorder_(History(sequences, compiler.services().shared, tenant_)),
      predictor_(History(sequences, compiler.services().shared, tenant_)) {}

TrackedJob::~TrackedJob() {
  for (BackgroundCall& call : calls_) call.Cancel();
}

bool TrackedJob::ProcessRuns() const {
  const std::optional<ProcessInfo> process = ReadProcessInfo(static_cast<pid_t>(info_.pid()));
  return process && process->start_ticks == info_.start_ticks();
}

bool TrackedJob::Claim(const std::string& key) {
  MutexLock lock(mutex_);
  if (unclaimed_.erase(key) == 0) return false;
  ++claimed_;
  return true;
}

std::string TrackedJob::Requested(const v1::Request& request) {
  std::string signature = recorder_.Add(request);
  predictor_.Requested(signature);
  return signature;
}

void TrackedJob::Missed(const std::string& signature, const v1::Request& request) {
  if (predictor_.BeginsAgain(signature)) recorder_.Save();
  predictor_.Missed(signature, request);
}

void TrackedJob::Answered(const std::string& signature, uint64_t compile_micros) {
  recorder_.SetCost(signature, compile_micros);
  predictor_.Answered(signature);
}

void TrackedJob::AddFullBuild(const v1::Request& request) {
  // A build that is dropped is queued again by the next run.
  if (full_build_bytes_ > kMostFullBuildBytes) return counters_.CountFullBuild(-1);
  full_build_bytes_ += full_builds_.emplace_back(request).ByteSizeLong();
}

void TrackedJob::Review(std::chrono::steady_clock::duration silence) {
  const auto now = std::chrono::steady_clock::now();
  if (watched_ && now - process_checked_ > kTickInterval) {
    process_checked_ = now;
    process_exited_ = !ProcessRuns();
  }
  ended_ = silence.count() > 0 && (watched_ ? process_exited_ : silence > kSilenceOfEndedJob);
  pausing_ = ended_ || silence > kSilenceOfPausedJob;

  std::erase_if(calls_, [&](BackgroundCall& call) {
    if (call.kind() != Kind::kFullBuild && (ended_ || predictor_.strays() > kMostStrays))
      call.Cancel();
    if (!call.ended()) return false;
    Finish(call);
    return true;
  });
  if (const uint64_t loans = files_.loans(); std::exchange(loans_, loans) != loans) {
    for (const std::string& signature : std::exchange(starved_, {})) predictor_.Retry(signature);
  }
  if (const uint64_t changes = files_.changes(); std::exchange(changes_, changes) != changes) {
    predictor_.RetryAll();
  }
}

void TrackedJob::Finish(BackgroundCall& call) {
  using enum BackgroundCall::Outcome;
  const BackgroundCall::Work& work = call.work();
  if (work.kind == Kind::kFullBuild) {
    return call.outcome() == kInterrupted ? AddFullBuild(work.request)
                                          : counters_.CountFullBuild(-1);
  }
  if (call.outcome() == kInterrupted) predictor_.Retry(work.signature);
  if (call.outcome() == kStarved) starved_.push_back(work.signature);
  if (work.kind != Kind::kGuess) return;
  predictor_.Compiled(work.signature);
  if (!call.compiled() || call.outcome() != kDone) --guesses_;
}

// Each guess that is used pays for two more that may not be.
bool TrackedJob::MayGuess() const {
  const size_t at_first = std::max<size_t>(16, 2 * compiler_.services().pool.options().max_workers);
  return !ended_ && predictor_.following() && predictor_.strays() < kMostStrays &&
         starved_.size() < kMostStarved && guesses_ < at_first + 3 * claimed_;
}

bool TrackedJob::StartOne() {
  Services& services = compiler_.services();
  const bool guesses = MayGuess();
  if (guesses && !services.options.shared.urls.empty() &&
      std::ranges::count(calls_, Kind::kFetch, &BackgroundCall::kind) < kMostFetches) {
    if (std::optional<Predictor::Prediction> next = predictor_.NextToFetch()) {
      Start(Kind::kFetch, *std::move(next), nullptr);
      return true;
    }
  }
  if (guesses && predictor_.HasMoreToCompile()) {
    std::unique_ptr<IdleTurn> turn = services.pool.TakeIdleTurn(/*take_last=*/false);
    auto next = turn ? predictor_.NextToCompile(services.pool.options().max_workers) : std::nullopt;
    if (next) {
      ++guesses_;
      Start(Kind::kGuess, *std::move(next), std::move(turn));
      return true;
    }
  }
  if (full_builds_.empty()) return false;
  std::unique_ptr<IdleTurn> turn = services.pool.TakeIdleTurn(/*take_last=*/pausing_);
  if (turn == nullptr) return false;
  full_build_bytes_ -= full_builds_.front().ByteSizeLong();
  Start(Kind::kFullBuild, {.request = std::move(full_builds_.front())}, std::move(turn));
  full_builds_.pop_front();
  return true;
}

void TrackedJob::Start(Kind kind, Predictor::Prediction work, std::unique_ptr<IdleTurn> turn) {
  const auto on_compile = [this](const Digest& key) {
    MutexLock lock(mutex_);
    unclaimed_.insert(key.Hex());
  };
  calls_.emplace_back(compiler_, tenant_, files_,
                      BackgroundCall::Work{kind, std::move(work.signature), std::move(work.request),
                                           std::move(turn), on_compile, wake_});
}

}  // namespace cubind
