#include "server/compile/counters.h"

#include <algorithm>

#include "common/base/paths.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"

namespace cubind {
namespace {

constexpr size_t kMostKernelsKept = 2048;
constexpr size_t kKernelsReported = 10;
constexpr size_t kLongestKernelName = 200;

// Frameworks give their sources random names, so the kernel's own comes first.
absl::string_view KernelName(absl::string_view source_name, const internal::Task& task,
                             const v1::Entry& entry) {
  if (!task.name_expressions().empty()) return task.name_expressions(0);
  constexpr absl::string_view kDirective = ".entry ";
  const absl::string_view ptx = entry.ptx();
  if (const size_t at = ptx.find(kDirective); at != absl::string_view::npos) {
    const absl::string_view rest = ptx.substr(at + kDirective.size());
    return rest.substr(0, rest.find_first_of("( \n"));
  }
  return source_name.empty() ? "(unnamed)" : BaseNameOf(source_name);
}

bool IsSlower(const v1::KernelCost& a, const v1::KernelCost& b) {
  return a.slowest_seconds() > b.slowest_seconds();
}

bool IsMissedMore(const v1::KernelCost& a, const v1::KernelCost& b) {
  return std::pair(a.misses(), a.total_seconds()) > std::pair(b.misses(), b.total_seconds());
}

}  // namespace

void Counters::Update(absl::FunctionRef<void(v1::StatsReply&)> change) {
  for (Counters* counters = this; counters != nullptr; counters = counters->total_) {
    MutexLock lock(counters->mutex_);
    change(counters->counts_);
  }
}

void Counters::CountReply(const v1::Reply& reply) {
  Update([&](v1::StatsReply& n) {
    n.set_requests(n.requests() + 1);
    if (reply.ahead()) n.set_guesses_used(n.guesses_used() + 1);
    if (!reply.quick().empty()) n.set_quick_replies(n.quick_replies() + 1);
    if (reply.has_error()) ++(*n.mutable_errors())[NameOf(reply.error().kind())];
    if (reply.cache() == v1::CACHE_TIER_UNSPECIFIED) return;
    ++(*n.mutable_cache())[NameOf(reply.cache())];
    if (reply.cache() == v1::CACHE_TIER_MISS) return;
    n.set_saved_seconds(n.saved_seconds() + 1e-6 * static_cast<double>(reply.compile_micros()));
  });
}

void Counters::CountCompile(const std::string& engine, std::chrono::duration<double> time) {
  Update([&](v1::StatsReply& n) {
    n.set_compiles(n.compiles() + 1);
    ++(*n.mutable_compiles_by_engine())[engine];
    n.set_compile_seconds(n.compile_seconds() + time.count());
  });
}

void Counters::CountUncached(const v1::UncachedCalls& call) {
  Update([&](v1::StatsReply& n) {
    auto& rows = *n.mutable_uncached();
    const auto same = std::find_if(rows.begin(), rows.end(), [&](const v1::UncachedCalls& row) {
      return row.engine() == call.engine() && row.reason() == call.reason();
    });
    v1::UncachedCalls& row = same == rows.end() ? *rows.Add() : *same;
    row.set_engine(call.engine());
    row.set_reason(call.reason());
    row.set_count(row.count() + 1);
    row.set_seconds(row.seconds() + call.seconds());
  });
}

void Counters::CountArtifacts(const v1::ArtifactStats& more) {
  Update([&](v1::StatsReply& n) {
    v1::ArtifactStats& sum = *n.mutable_artifacts();
    sum.set_hits(sum.hits() + more.hits());
    sum.set_misses(sum.misses() + more.misses());
    sum.set_waits(sum.waits() + more.waits());
    sum.set_uploads(sum.uploads() + more.uploads());
    sum.set_uploaded_bytes(sum.uploaded_bytes() + more.uploaded_bytes());
    sum.set_refusals(sum.refusals() + more.refusals());
    sum.set_saved_seconds(sum.saved_seconds() + more.saved_seconds());
  });
}

v1::StatsReply Counters::Read() const {
  MutexLock lock(mutex_);
  return counts_;
}

void KernelCosts::Count(absl::string_view source_name, const internal::Task& task,
                        const v1::Entry& entry) {
  const std::string name =
      EscapeInvalidUtf8(KernelName(source_name, task, entry).substr(0, kLongestKernelName));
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
