#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

namespace cubind {

// Estimates the rest of a run from its pace so far, weighing each request by its cost.
class TimeLeft {
 public:
  void Expect(uint64_t requests, uint64_t cost_micros) {
    seen_ += requests;
    seen_weight_ += static_cast<double>(cost_micros) * static_cast<double>(requests);
  }
  void Done(uint64_t cost_micros, bool compiled) {
    done_weight_ += static_cast<double>(cost_micros);
    if (compiled) compiled_weight_ += static_cast<double>(cost_micros);
  }

  // `total` counts the requests that have not been read too.
  std::optional<std::chrono::seconds> Estimate(std::chrono::duration<double> elapsed,
                                               uint64_t total) const {
    if (done_weight_ == 0) return std::nullopt;
    const double weight = seen_weight_ * static_cast<double>(total) / static_cast<double>(seen_);
    // A resumed run starts with hits, whose pace says nothing about the compiles that follow.
    const double paced = compiled_weight_ > 0 ? compiled_weight_ : done_weight_;
    return std::chrono::ceil<std::chrono::seconds>(elapsed * std::max(weight - done_weight_, 0.0) /
                                                   paced);
  }

 private:
  uint64_t seen_ = 0;
  double seen_weight_ = 0;
  double done_weight_ = 0;
  double compiled_weight_ = 0;
};

}  // namespace cubind
