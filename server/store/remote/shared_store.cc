#include "server/store/remote/shared_store.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "common/records/artifact.h"

namespace cubind {

SharedStore::SharedStore(CircuitBreaker& breaker, const Sealer& sealer, const Location& location,
                         std::chrono::milliseconds record_lifetime)
    : breaker_(breaker),
      sealer_(sealer),
      trusted_(!location.Option("trusted").empty()),
      is_server_(location.kind != Location::Kind::kFolder) {
  if (record_lifetime.count() > 0) renewals_.emplace(breaker, record_lifetime);
}

absl::StatusOr<Blob> SharedStore::Fetch(const Digest& key, decltype(&RemoteBackend::Get) get) {
  absl::StatusOr<Blob> blob = breaker_.Run<Blob>(
      CircuitBreaker::Purpose::kRead, [key, get, limit = sealer_.largest_envelope()](
                                          RemoteBackend& backend, TransferDeadline& deadline) {
        return (backend.*get)(key, limit, deadline);
      });
  if (blob.ok() && blob->bytes) bytes_read_ += blob->bytes->size();
  if (!blob.ok()) ForgetSets();
  return blob;
}

Record SharedStore::Open(const Digest& key, const absl::StatusOr<Blob>& blob) {
  if (!blob.ok() && !absl::IsOutOfRange(blob.status())) return nullptr;
  if (blob.ok() && !blob->bytes) {
    ++absent_;
    MutexLock lock(mutex_);
    fresh_sets_.erase(key);
    return nullptr;
  }
  absl::StatusOr<std::string> record = blob.ok() ? sealer_.Open(key, *blob->bytes) : blob.status();
  if (record.ok()) {
    ++read_;
    return std::make_shared<const std::string>(*std::move(record));
  }
  // The record is treated as a miss, and the compile that follows overwrites it.
  if (const uint64_t count = ++rejected_; std::has_single_bit(count)) {
    spdlog::warn("ignoring {} in the shared cache {}: {} ({} so far)", key.Hex(), breaker_.name(),
                 std::string(record.status().message()), count);
  }
  return nullptr;
}

void SharedStore::Touch(const Digest& key) {
  if (renewals_) renewals_->Add(key);
}

void SharedStore::FlushRenewals() {
  if (renewals_) renewals_->Flush();
}

bool SharedStore::IsSafeForHostCode(const Digest& key) {
  const auto now = Deadline::Clock::now();
  if (trusted_ || sealer_.signs() || now < safe_until_.load()) return true;
  const auto ask = [key](RemoteBackend& backend, TransferDeadline& deadline) {
    return backend.KeepsStrangersOut(key, deadline);
  };
  const bool safe = breaker_.Run<bool>(CircuitBreaker::Purpose::kOther, ask).value_or(false);
  if (safe && is_server_) safe_until_ = now + std::chrono::seconds(1);
  return safe;
}

bool SharedStore::VouchesFor(const Digest& key) {
  if (IsSafeForHostCode(key)) return true;
  if (!breaker_.available() || refused_host_code_.exchange(true)) return false;
  MutexLock lock(mutex_);
  advice_ = absl::StrCat(
      "host code, such as object files, is compiled again, and not taken from the shared cache ",
      breaker_.name(),
      ", because strangers may be able to write there; to sign it, make a key with ",
      "`openssl rand -hex 32`, and give every daemon that file as --signing-key-file or ",
      "CUBIND_SIGNING_KEY_FILE");
  spdlog::warn("{}", advice_);
  return false;
}

std::string SharedStore::TakeAdvice() {
  MutexLock lock(mutex_);
  return std::exchange(advice_, "");
}

Record SharedStore::GetWithdrawal(const Digest& shortcut) {
  return Open(shortcut, Fetch(shortcut, &RemoteBackend::GetWithdrawal));
}

void SharedStore::PutWithdrawal(const Digest& shortcut, const std::string& record) {
  const auto put = [shortcut, envelope = sealer_.Close(shortcut, record)](
                       RemoteBackend& backend, TransferDeadline& deadline) {
    return backend.PutWithdrawal(shortcut, envelope, deadline);
  };
  breaker_.Run<bool>(CircuitBreaker::Purpose::kWrite, put).IgnoreError();
}

absl::StatusOr<bool> SharedStore::Send(const Digest& key, const std::string& record,
                                       std::optional<Blob> replaces) {
  if (record.size() > sealer_.largest_record()) {
    return LimitExceeded("a result is larger than --shared-max-size");
  }
  const auto envelope = std::make_shared<const std::string>(sealer_.Close(key, record));
  absl::StatusOr<bool> stored = breaker_.Run<bool>(
      CircuitBreaker::Purpose::kWrite, [key, envelope, replaces = std::move(replaces)](
                                           RemoteBackend& backend, TransferDeadline& deadline) {
        return backend.Put(key, *envelope, replaces ? &*replaces : nullptr, deadline);
      });
  if (stored.ok()) bytes_written_ += envelope->size();
  if (!stored.ok()) ForgetSets();
  return stored;
}

v1::Manifest SharedStore::ManifestIn(const Digest& key, const absl::StatusOr<Blob>& blob) const {
  v1::Manifest manifest;
  if (!blob.ok() || !blob->bytes ||
      !FromRecord(sealer_.Open(key, *blob->bytes).value_or(""), manifest)) {
    manifest.Clear();
  }
  return manifest;
}

// Some stores allow only one write a second to a key, and writes cost more than reads. So a record
// is written only if it is absent, damaged or different.
absl::Status SharedStore::WriteUnlessHeld(const Digest& key, const std::string& record,
                                          absl::FunctionRef<bool(const std::string&)> is_same) {
  return Update(key, /*rounds=*/1, [&](const std::string& held) {
    return is_same(held) ? std::nullopt : std::optional(record);
  });
}

absl::Status SharedStore::WriteEntry(const SharedResult& result) {
  const std::string record = ToRecord(*result.entry);
  return WriteUnlessHeld(EntryKey(result.key, result.set_digest), record,
                         [&](const std::string& held) {
                           v1::Entry entry;
                           if (!FromRecord(held, entry)) return false;
                           // Two compiles of one request differ only in how long they took.
                           entry.set_compile_micros(result.entry->compile_micros());
                           return ToRecord(entry) == record;
                         });
}

// Most kernels of a framework share one Lookup set, so it is checked every two seconds at most.
// That repairs it soon if it was evicted or damaged.
absl::Status SharedStore::WriteSet(const SharedResult& result) {
  MutexLock turn(set_turns_[static_cast<uint8_t>(result.set_digest.view()[0]) % set_turns_.size()]);
  const auto now = Deadline::Clock::now();
  {
    MutexLock lock(mutex_);
    absl::erase_if(fresh_sets_,
                   [&](const auto& set) { return now - set.second > std::chrono::seconds(2); });
    if (fresh_sets_.contains(result.set_digest)) return absl::OkStatus();
  }
  const std::string record = ToRecord(*result.set);
  CUBIND_RETURN_IF_ERROR(WriteUnlessHeld(result.set_digest, record,
                                         [&](const std::string& held) { return held == record; }));
  MutexLock lock(mutex_);
  fresh_sets_[result.set_digest] = now;
  return absl::OkStatus();
}

// A server that has failed may come back empty.
void SharedStore::ForgetSets() {
  MutexLock lock(mutex_);
  fresh_sets_.clear();
}

// Other daemons may update the record at the same time. In each round at least one writer's
// conditional write succeeds. The last round writes unconditionally.
absl::Status SharedStore::Update(
    const Digest& key, int rounds,
    absl::FunctionRef<std::optional<std::string>(const std::string&)> change) {
  for (int round = 1;; ++round) {
    absl::StatusOr<Blob> blob = Fetch(key);
    if (!blob.ok() && !absl::IsOutOfRange(blob.status())) return blob.status();
    const std::optional<std::string> record =
        change(blob.ok() && blob->bytes ? sealer_.Open(key, *blob->bytes).value_or("") : "");
    if (!record) {
      Touch(key);
      return absl::OkStatus();
    }
    const bool conditional = blob.ok() && round < rounds;
    CUBIND_ASSIGN_OR_RETURN(
        const bool stored,
        Send(key, *record, conditional ? std::optional(*std::move(blob)) : std::nullopt));
    if (stored || !conditional) return absl::OkStatus();
  }
}

absl::Status SharedStore::AddToManifest(const SharedResult& result) {
  const int length = ManifestLengthFor(*result.entry);
  return Update(result.key, length, [&](const std::string& record) -> std::optional<std::string> {
    v1::Manifest held;
    if (!FromRecord(record, held)) held.Clear();
    const auto& sets = held.set_digests();
    const auto found = std::ranges::find(sets, result.set_digest.bytes());
    // A variant that is made again, as when it is tuned again, is the latest once more.
    const bool moves_up =
        length == kMostVariants && !result.only_if_absent && found != sets.begin();
    if (found != sets.end() && !moves_up) return std::nullopt;
    return ToRecord(WithLatestSet(held, result.set_digest, length));
  });
}

absl::Status SharedStore::Write(const SharedResult& result) {
  if (result.only_if_absent) {
    const absl::StatusOr<Blob> blob = Fetch(result.key);
    CUBIND_RETURN_IF_ERROR(blob.status());
    const v1::Manifest manifest = ManifestIn(result.key, blob);
    if (std::ranges::count(manifest.set_digests(), result.set_digest.bytes()) > 0) {
      return absl::OkStatus();
    }
  }
  CUBIND_RETURN_IF_ERROR(WriteEntry(result));
  CUBIND_RETURN_IF_ERROR(WriteSet(result));
  CUBIND_RETURN_IF_ERROR(AddToManifest(result));
  ++written_;
  return absl::OkStatus();
}

void SharedStore::AddTo(v1::SharedCacheStats& stats) const {
  stats.set_records_read(read_);
  stats.set_records_absent(absent_);
  stats.set_records_rejected(rejected_);
  stats.set_writes(written_);
  stats.set_bytes_read(bytes_read_);
  stats.set_bytes_written(bytes_written_);
}

}  // namespace cubind
