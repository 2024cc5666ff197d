#include "server/store/remote/shared_caches.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/base/text.h"

namespace cubind {
namespace {

absl::StatusOr<std::unique_ptr<RemoteBackend>> OpenBackend(const Location& location) {
  if (location.kind == Location::Kind::kRedis) return OpenRedis(location);
  return location.kind == Location::Kind::kFolder ? OpenFolder(location) : OpenHttp(location);
}

absl::Status AboutFlag(absl::string_view flag, const absl::Status& status) {
  return status.ok() ? status : InvalidRequest(flag, ": ", status.message());
}

}  // namespace

struct SharedCaches::Member {
  Member(const Location& location, std::unique_ptr<RemoteBackend> backend,
         std::chrono::milliseconds timeout, const Sealer& sealer)
      : record_lifetime(backend->record_lifetime()),
        breaker(location.ToString(), std::move(backend), timeout),
        store(breaker, sealer, location, record_lifetime),
        private_records(breaker, store, sealer) {}

  v1::SharedCacheStats Stats() const {
    v1::SharedCacheStats stats;
    stats.set_read_only(!queue);
    breaker.AddTo(stats);
    store.AddTo(stats);
    if (leases) leases->AddTo(stats);
    if (queue) queue->AddTo(stats);
    return stats;
  }

  const std::chrono::milliseconds record_lifetime;
  CircuitBreaker breaker;
  SharedStore store;
  PrivateRecords private_records;
  // A read-only cache has neither.
  std::optional<Leases> leases;
  std::optional<WriteQueue> queue;
};

SharedCaches::SharedCaches(SharedOptions options) : options_(std::move(options)) {}

SharedCaches::~SharedCaches() {
  // One cache's queue may hold another's leases.
  for (const auto& member : members_) member->queue.reset();
}

absl::Status SharedCaches::Open() {
  if (options_.lease < std::chrono::milliseconds(100)) {
    return InvalidRequest("--shared-lease must be at least 100ms");
  }
  if (options_.largest_record > uint64_t{1} << 30) {
    return InvalidRequest("--shared-max-size: the most is 1GiB");
  }
  absl::StatusOr<std::vector<std::string>> keys = std::vector<std::string>();
  if (!options_.signing_key_file.empty()) keys = Sealer::ReadKeys(options_.signing_key_file);
  CUBIND_RETURN_IF_ERROR(AboutFlag("--signing-key-file", keys.status()));
  sealer_ = Sealer(*std::move(keys), options_.largest_record);
  for (const std::string& url : options_.urls) {
    CUBIND_RETURN_IF_ERROR(AboutFlag("--shared-cache", Add(url)));
  }
  return absl::OkStatus();
}

absl::Status SharedCaches::Add(const std::string& url) {
  using std::chrono::milliseconds;
  CUBIND_ASSIGN_OR_RETURN(const Location location, Location::Parse(url));
  // Two caches with one name would have the same labels in the metrics.
  for (const auto& other : members_) {
    if (other->breaker.name() != location.ToString()) continue;
    return InvalidRequest(Quoted(location.ToString()), " is given twice");
  }
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<RemoteBackend> backend, OpenBackend(location));
  const milliseconds usual(location.kind == Location::Kind::kRedis ? 250 : 2000);
  Member& member = *members_.emplace_back(
      std::make_unique<Member>(location, std::move(backend),
                               options_.timeout.count() > 0 ? options_.timeout : usual, sealer_));
  spdlog::info("using the shared cache {}{}{}", member.breaker.name(),
               location.read_only ? ", read-only" : "", sealer_.signs() ? ", with signatures" : "");
  if (location.read_only) return absl::OkStatus();
  if (member.breaker.has_leases()) {
    member.leases.emplace(member.breaker, options_.lease, options_.longest_wait);
  }
  member.queue.emplace(member.breaker, member.store, options_.queue_bytes);
  return absl::OkStatus();
}

std::vector<Tier> SharedCaches::After(std::vector<Tier> local) const {
  for (const auto& member : members_) local.push_back({v1::CACHE_TIER_SHARED, &member->store});
  return local;
}

absl::StatusOr<LeasePtr> SharedCaches::AwaitTurn(
    const Digest& key, const std::function<absl::StatusOr<bool>()>& find_result,
    const std::function<absl::Status()>& tick, CodeKind kind) {
  for (const auto& member : members_) {
    if (member->leases && member->breaker.available() && member->breaker.takes_writes() &&
        (kind == CodeKind::kDevice || member->store.IsSafeForHostCode(key))) {
      return member->leases->AwaitTurn(key, find_result, tick);
    }
  }
  return nullptr;
}

void SharedCaches::Publish(const SharedResult& result, const LeasePtr& lease) {
  // A signature says that this fleet compiled the result. One from the local cache may have been
  // imported from a bundle, so it is never signed.
  if (result.only_if_absent && sealer_.signs()) return;
  for (const auto& member : members_) {
    if (member->queue) member->queue->Add(result, member->leases ? lease : nullptr);
  }
}

void SharedCaches::AwaitRoom(std::chrono::milliseconds longest) {
  const auto until = Deadline::Clock::now() + longest;
  for (const auto& member : members_) {
    if (member->queue) member->queue->AwaitRoom(until);
  }
}

bool SharedCaches::MayHoldPrivate() const {
  return std::ranges::any_of(members_, [](const auto& member) {
    return member->queue && member->private_records.may_be_safe();
  });
}

std::optional<std::string> SharedCaches::GetPrivate(const Digest& key) {
  for (const auto& member : members_) {
    if (std::optional<std::string> content = member->private_records.Get(key)) return content;
  }
  return std::nullopt;
}

void SharedCaches::UpdatePrivate(const Digest& key, uint64_t bytes,
                                 const PrivateRecords::Change& change) {
  for (const auto& member : members_) {
    PrivateRecords& records = member->private_records;
    if (member->queue && records.may_be_safe())
      member->queue->AddOther(key, bytes,
                              [&records, key, change] { return records.Update(key, change); });
  }
}

std::optional<v1::Withdrawal> SharedCaches::FindWithdrawal(const Digest& shortcut) {
  for (const auto& member : members_) {
    const Record record = member->store.GetWithdrawal(shortcut);
    if (v1::Withdrawal withdrawal; record != nullptr && FromRecord(*record, withdrawal)) {
      return withdrawal;
    }
  }
  return std::nullopt;
}

void SharedCaches::KeepWithdrawal(const Digest& shortcut, const std::string& record) {
  for (const auto& member : members_) {
    if (member->queue && member->store.Get(shortcut) == nullptr) {
      member->store.PutWithdrawal(shortcut, record);
    }
  }
}

v1::FlushReply SharedCaches::Flush() {
  const auto until = Deadline::Clock::now() + options_.flush_timeout;
  v1::FlushReply reply;
  for (const auto& member : members_) {
    if (!member->queue) continue;
    const uint64_t left = member->queue->Flush(until);
    const bool works = member->breaker.available() && member->breaker.takes_writes() &&
                       !member->queue->throttled();
    if (left == 0 && member->breaker.takes_writes()) continue;
    reply.set_pending(reply.pending() + left);
    reply.set_problem(absl::StrCat(
        "not every result is in the shared cache ", member->breaker.name(), ": ",
        works ? "writing takes longer than --shared-flush-timeout" : member->Stats().last_error()));
  }
  for (const auto& member : members_) {
    member->store.FlushRenewals();
    if (reply.problem().empty()) reply.set_problem(member->store.TakeAdvice());
  }
  return reply;
}

void SharedCaches::AddTo(v1::StatsReply& stats) const {
  for (const auto& member : members_) *stats.add_shared_caches() = member->Stats();
}

}  // namespace cubind
