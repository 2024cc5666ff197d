#include "server/compile/auditor.h"

#include <spdlog/spdlog.h>

#include "server/store/remote/shared_caches.h"

namespace cubind {
namespace {

// The files of a finished compile, without their contents, by path. The client is long gone.
absl::flat_hash_map<std::string, v1::Lookup> FilesOf(const v1::LookupSet& set) {
  absl::flat_hash_map<std::string, v1::Lookup> files;
  for (const auto* part : {&set.client(), &set.toolkit()}) {
    for (const v1::Lookup& recorded : *part) {
      v1::Lookup& lookup = files[recorded.path()] = recorded;
      if (lookup.kind() == v1::Lookup::KIND_ABSENT) continue;
      const int first = static_cast<int>(lookup.same_as()) - 1;
      lookup.set_file_id("file " + (first < 0 ? lookup : part->Get(first)).path());
    }
  }
  return files;
}

}  // namespace

Auditor::~Auditor() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Auditor::Sample(const Plan& plan, const Digest& key, const Tenant& tenant,
                     const Outcome& outcome) {
  constexpr size_t kLongestQueue = 256;
  if (machine_.audit_every == 0) return;
  MutexLock lock(mutex_);
  if (++seen_ % machine_.audit_every != 0 || queue_.size() == kLongestQueue) return;
  queue_.push_back({plan, key, tenant, outcome});
  if (!thread_.joinable()) thread_ = std::thread([this] { Work(); });
  wake_.notify_one();
}

void Auditor::Work() {
  while (true) {
    Audit audit;
    {
      MutexLock lock(mutex_);
      while (queue_.empty() && !stopping_) wake_.wait(mutex_);
      if (stopping_) return;
      audit = std::move(queue_.front());
      queue_.pop_front();
    }
    if (const absl::Status status = Run(audit); !status.ok()) {
      spdlog::debug("the audit of {} could not be made", audit.key.Hex());
    }
  }
}

absl::Status Auditor::Run(const Audit& audit) {
  const Tick tick = [&] { return stopping_ ? Cancelled("stopping") : absl::OkStatus(); };
  const auto files = FilesOf(audit.outcome.set->lookups);
  bool other_paths = false;
  const FileServer serve = [&](const std::string& path) -> absl::StatusOr<v1::ServedFile> {
    v1::ServedFile served;
    const auto found = files.find(path);
    other_paths |= found == files.end();
    if (found != files.end()) *served.mutable_lookup() = found->second;
    if (served.lookup().kind() != v1::Lookup::KIND_FILE) return served;
    const HeaderTexts::Pointer text = texts_.Get(served.lookup().digest());
    if (text == nullptr) return Unavailable("the header is no longer held");
    served.set_content(text->content);
    served.mutable_lookup()->set_size(text->content.size());
    return served;
  };
  const Ticket ticket{.toolkit = audit.plan.toolkit,
                      .tenant = audit.tenant.name,
                      .client = "audit",
                      .background = true};
  CUBIND_ASSIGN_OR_RETURN(const auto lease, machine_.pool.Acquire(ticket, tick));
  CUBIND_ASSIGN_OR_RETURN(v1::JobResult result, lease->worker().Run(audit.plan.job, serve, tick));
  CUBIND_RETURN_IF_ERROR(machine_.toolkits.CheckUnchanged(audit.plan.toolkit));

  const v1::Entry& staged = *audit.outcome.entry;
  auto plain = std::make_shared<v1::Entry>(std::move(*result.mutable_entry()));
  plain->set_key(staged.key());
  plain->set_set_digest(staged.set_digest());
  plain->set_compile_micros(staged.compile_micros());
  const bool matched = !other_paths && plain->SerializeAsString() == staged.SerializeAsString();
  if (!matched) {
    spdlog::error("prefix reuse gave a wrong result for {}, and is now off", audit.key.Hex());
    cache_.Discard(audit.key, audit.outcome.set->digest);
    const SetPtr& set = audit.outcome.set;
    machine_.shared.Publish(
        {audit.key, set->digest, {set, &set->lookups}, std::make_shared<v1::Entry>()}, nullptr);
  }
  machine_.warm_states.CountAudit(matched);
  return absl::OkStatus();
}

}  // namespace cubind
