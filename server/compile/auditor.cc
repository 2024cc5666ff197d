#include "server/compile/auditor.h"

#include <google/protobuf/util/message_differencer.h>
#include <spdlog/spdlog.h>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "server/store/remote/shared_caches.h"

namespace cubind {
namespace {

// The files of a finished compile, without their contents, by path. The client has disconnected.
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

// `ptxas -v` reports its own compile time, which differs from run to run.
std::vector<absl::string_view> WithoutTimings(absl::string_view log) {
  return absl::StrSplit(log, '\n', [](absl::string_view line) {
    return !absl::StartsWith(line, "ptxas info    : Compile time = ");
  });
}

}  // namespace

void Auditor::Sample(const Plan& plan, const Digest& key, const Tenant& tenant,
                     const Outcome& outcome) {
  constexpr size_t kLongestQueue = 256;
  if (services_.options.audit_every == 0) return;
  MutexLock lock(mutex_);
  if (++seen_ % services_.options.audit_every != 0 || queue_.size() == kLongestQueue) return;
  queue_.push_back({plan, key, tenant, outcome});
  if (!thread_.joinable())
    thread_ = std::jthread([this](const std::stop_token& stop) { Work(stop); });
  wake_.notify_one();
}

void Auditor::Work(const std::stop_token& stop) {
  while (true) {
    Audit audit;
    {
      MutexLock lock(mutex_);
      wake_.wait(mutex_, stop, [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return !queue_.empty(); });
      if (stop.stop_requested()) return;
      audit = std::move(queue_.front());
      queue_.pop_front();
    }
    if (const absl::Status status = Run(audit, stop); !status.ok()) {
      spdlog::debug("the audit of {} could not be made", audit.key.Hex());
    }
  }
}

absl::Status Auditor::Run(const Audit& audit, const std::stop_token& stop) {
  const Tick tick = [&] {
    return stop.stop_requested() ? Cancelled("stopping") : absl::OkStatus();
  };
  const auto files = FilesOf(audit.outcome.set->lookups);
  bool other_paths = false;
  const FileServer serve = [&](const std::string& path) -> absl::StatusOr<internal::ServedFile> {
    internal::ServedFile served;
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
  const Ticket ticket{
      .tool = audit.plan.tool, .tenant = audit.tenant.name, .client = "audit", .background = true};
  internal::ToWorker message;
  *message.mutable_job() = audit.plan.job;
  CUBIND_ASSIGN_OR_RETURN(const auto lease, services_.pool.Acquire(ticket, tick));
  if (audit.plan.taints) lease->Retire();
  CUBIND_ASSIGN_OR_RETURN(internal::JobResult result, lease->worker().Run(message, serve, tick));
  CUBIND_RETURN_IF_ERROR(audit.plan.tool->CheckUnchanged());

  const v1::Entry& stored = *audit.outcome.entry;
  auto plain = std::make_shared<v1::Entry>(std::move(*result.mutable_entry()));
  plain->set_key(stored.key());
  plain->set_tool_version(stored.tool_version());
  plain->set_set_digest(stored.set_digest());
  plain->set_compile_micros(stored.compile_micros());
  if (WithoutTimings(plain->log()) == WithoutTimings(stored.log())) plain->set_log(stored.log());
  const bool matched =
      !other_paths && google::protobuf::util::MessageDifferencer::Equals(*plain, stored);
  if (!matched) {
    spdlog::error("prefix reuse gave a wrong result for {}, and is now off", audit.key.Hex());
    Shortcuts& shortcuts = *services_.tools.EngineNamed(audit.plan.tool->engine)->shortcuts;
    shortcuts.distrusted = true;
    shortcuts.Forget(/*all=*/true);
    cache_.Discard(audit.key, audit.outcome.set->digest);
    const SetPtr& set = audit.outcome.set;
    services_.shared.Publish(
        {audit.key, set->digest, {set, &set->lookups}, std::make_shared<v1::Entry>()}, nullptr);
  }
  counters_.CountAudit(matched);
  return absl::OkStatus();
}

}  // namespace cubind
