#include "server/compile/kernel_costs.h"

#include <algorithm>

#include "common/base/paths.h"
#include "common/base/text.h"

namespace cubind {
namespace {

constexpr size_t kMostKernelsKept = 2048;
constexpr size_t kKernelsReported = 10;
constexpr size_t kLongestKernelName = 200;

// Frameworks give their programs random names, so the kernel's own comes first.
absl::string_view KernelName(absl::string_view program, const internal::Job& job,
                             const v1::Entry& entry) {
  if (!job.name_expressions().empty()) return job.name_expressions(0);
  constexpr absl::string_view kDirective = ".entry ";
  const absl::string_view ptx = entry.ptx();
  if (const size_t at = ptx.find(kDirective); at != absl::string_view::npos) {
    const absl::string_view rest = ptx.substr(at + kDirective.size());
    return rest.substr(0, rest.find_first_of("( \n"));
  }
  return program.empty() ? "(unnamed)" : BaseNameOf(program);
}

bool IsSlower(const v1::KernelCost& a, const v1::KernelCost& b) {
  return a.slowest_seconds() > b.slowest_seconds();
}

bool IsMissedMore(const v1::KernelCost& a, const v1::KernelCost& b) {
  return std::pair(a.misses(), a.total_seconds()) > std::pair(b.misses(), b.total_seconds());
}

}  // namespace

void KernelCosts::Count(absl::string_view program, const internal::Job& job,
                        const v1::Entry& entry) {
  const std::string name =
      EscapeInvalidUtf8(KernelName(program, job, entry).substr(0, kLongestKernelName));
  const double seconds = 1e-6 * static_cast<double>(entry.compile_micros());
  MutexLock lock(mutex_);
  if (costs_.size() >= kMostKernelsKept) ForgetTheCheap();
  v1::KernelCost& cost = costs_[name];
  cost.set_name(name);
  cost.set_misses(cost.misses() + 1);
  cost.set_total_seconds(cost.total_seconds() + seconds);
  cost.set_slowest_seconds(std::max(cost.slowest_seconds(), seconds));
}

void KernelCosts::Report(v1::StatsReply& stats) const {
  MutexLock lock(mutex_);
  for (v1::KernelCost& cost : Top(kKernelsReported, IsSlower)) {
    *stats.add_slowest_kernels() = std::move(cost);
  }
  for (v1::KernelCost& cost : Top(kKernelsReported, IsMissedMore)) {
    *stats.add_most_missed_kernels() = std::move(cost);
  }
}

std::vector<v1::KernelCost> KernelCosts::Top(size_t count, Ranking* before) const {
  std::vector<v1::KernelCost> all;
  all.reserve(costs_.size());
  for (const auto& [name, cost] : costs_) all.push_back(cost);
  std::ranges::sort(all, before);
  all.resize(std::min(count, all.size()));
  return all;
}

void KernelCosts::ForgetTheCheap() {
  absl::flat_hash_map<std::string, v1::KernelCost> kept;
  for (Ranking* ranking : {IsSlower, IsMissedMore}) {
    for (const v1::KernelCost& cost : Top(kMostKernelsKept / 4, ranking)) kept[cost.name()] = cost;
  }
  costs_ = std::move(kept);
}

}  // namespace cubind
