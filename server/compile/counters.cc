#include "server/compile/counters.h"

#include "common/plan/error_kind.h"

namespace cubind {

void Counters::CountReply(const v1::Reply& reply) {
  if (total_ != nullptr) total_->CountReply(reply);
  MutexLock lock(mutex_);
  counts_.set_requests(counts_.requests() + 1);
  if (reply.has_error()) ++(*counts_.mutable_errors())[NameOf(reply.error().kind())];
  if (reply.cache() == v1::CACHE_TIER_UNSPECIFIED) return;
  ++(*counts_.mutable_cache())[NameOf(reply.cache())];
  if (reply.cache() != v1::CACHE_TIER_MISS) {
    counts_.set_saved_seconds(counts_.saved_seconds() +
                              1e-6 * static_cast<double>(reply.compile_micros()));
  }
}

void Counters::CountCompile(std::chrono::steady_clock::duration time) {
  if (total_ != nullptr) total_->CountCompile(time);
  MutexLock lock(mutex_);
  counts_.set_compiles(counts_.compiles() + 1);
  counts_.set_compile_seconds(counts_.compile_seconds() +
                              std::chrono::duration<double>(time).count());
}

void Counters::CountQuestion() {
  if (total_ != nullptr) total_->CountQuestion();
  MutexLock lock(mutex_);
  counts_.set_questions(counts_.questions() + 1);
}

void Counters::CountAudit(bool matched) {
  if (total_ != nullptr) total_->CountAudit(matched);
  MutexLock lock(mutex_);
  counts_.set_audits(counts_.audits() + 1);
  counts_.set_audit_mismatches(counts_.audit_mismatches() + (matched ? 0 : 1));
}

v1::StatsReply Counters::Read() const {
  MutexLock lock(mutex_);
  return counts_;
}

}  // namespace cubind
