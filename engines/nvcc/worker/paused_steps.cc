#include "engines/nvcc/worker/paused_steps.h"

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "engines/nvcc/worker/prefix_length.h"

namespace cubind::engines::nvcc {
namespace {

constexpr size_t kMostPaused = 32;
constexpr size_t kLongestHistory = 4096;
// Three calls' worth. A guess makes its call about a tenth slower.
constexpr int kMostUnusedGuesses = 6;
// A front end needs some fifty times its prefix in memory, so no budget would hold more.
constexpr off_t kLargestInput = 64 << 20;

// Empty if the file is unreadable or too large.
std::string Content(const UniqueFd& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || status.st_size > kLargestInput) return {};
  std::string text(status.st_size, '\0');
  return pread(file.get(), text.data(), text.size(), 0) == status.st_size ? text : "";
}

}  // namespace

void PausedSteps::BeginCall(const internal::StepShortcuts& shortcuts) {
  call_ = shortcuts;
  paused_.remove_if([](const Paused& step) {
    pollfd exited{step.requests.get(), 0, 0};
    return poll(&exited, 1, 0) > 0;
  });
  KeepToBudget();
}

void PausedSteps::Serve() {
  StepNotice notice{};
  for (PassedFds fds; ReceivePacket(fd(), notice, fds, MSG_DONTWAIT); fds = {}) {
    if (notice.type == StepNotice::Type::kStarted) {
      OnStarted(notice.kind, fds);
      continue;
    }
    const auto step = std::ranges::find(paused_, notice.id, &Paused::id);
    if (step == paused_.end()) continue;
    if (notice.type == StepNotice::Type::kPaused) {
      step->answers = files_.AnswersTo(notice.pid);
      step->bytes = notice.bytes;
      KeepToBudget();
    } else if (notice.type == StepNotice::Type::kResumed && step->uses++ > 0) {
      ++resumed_;
      unused_guesses_ = 0;
    } else if (notice.type == StepNotice::Type::kRefused) {
      // One that has never served would most likely fail again.
      if (step->uses == 0) history_[step->key] = UINT64_MAX;
      paused_.erase(step);
    }
  }
}

internal::PausedStepCounts PausedSteps::EndCall() {
  Serve();
  paused_.remove_if([](const Paused& step) { return step.bytes == 0; });
  internal::PausedStepCounts counts;
  counts.set_count(paused_.size());
  counts.set_bytes(Bytes());
  counts.set_resumed(std::exchange(resumed_, 0));
  return counts;
}

uint64_t PausedSteps::Bytes() const {
  uint64_t sum = 0;
  for (const Paused& step : paused_) sum += step.bytes;
  return sum;
}

void PausedSteps::OnStarted(StepKind kind, const PassedFds& fds) {
  const int reply = fds[0].get();
  const std::string description = Content(fds[1]);
  const std::string input = Content(fds[2]);
  const size_t length =
      kind == StepKind::kPreprocessor ? SourcePrefixLength(input) : PreprocessedPrefixLength(input);
  if (length == 0 || description.empty()) return;
  const Digest key = Hasher()
                         .Add(Digest::Of(description).view())
                         .Add(absl::string_view(input).substr(0, length))
                         .Finish();

  if (const auto step = std::ranges::find(paused_, key, &Paused::key); step != paused_.end()) {
    if (step->bytes == 0) return;
    if (files_.AnswersHold(step->answers)) {
      paused_.splice(paused_.begin(), paused_, step);
      SendPacket(reply, StepOrder{step->id, length}, {step->requests.get()});
      return;
    }
    paused_.erase(step);
  }
  if (!IsWorthPausing(key)) return;
  SocketPair requests;
  if (SendPacket(reply, StepOrder{++last_id_, length}, {requests.near.get(), requests.far.get()})) {
    paused_.push_front({.key = key, .id = last_id_, .requests = std::move(requests.near)});
  }
}

bool PausedSteps::IsWorthPausing(const Digest& key) {
  if (history_.size() >= kLongestHistory) history_.clear();
  const auto [entry, is_new] = history_.try_emplace(key, 0);
  if (!is_new) return entry->second <= call_.memory();
  if (!call_.guess() || unused_guesses_ >= kMostUnusedGuesses) return false;
  ++unused_guesses_;
  return true;
}

// A step that is dropped while it serves still finishes that request.
void PausedSteps::KeepToBudget() {
  paused_.remove_if([this](const Paused& step) {
    if (step.bytes <= call_.memory()) return false;
    history_[step.key] = step.bytes;
    return true;
  });
  while (Bytes() > call_.memory() || paused_.size() > kMostPaused) paused_.pop_back();
}

}  // namespace cubind::engines::nvcc
