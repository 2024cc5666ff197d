#include "server/store/remote/private_records.h"

namespace cubind {

bool PrivateRecords::IsSafe() {
  const auto ask = [](RemoteBackend& backend, TransferDeadline& /*deadline*/) {
    return backend.HidesFromStrangers();
  };
  return sealer_.signs() ||
         (may_be_safe() &&
          breaker_.Run<bool>(CircuitBreaker::Purpose::kOther, ask).value_or(false));
}

std::optional<std::string> PrivateRecords::ContentIn(const Digest& key,
                                                     const std::string& record) const {
  v1::PrivateRecord message;
  if (!FromRecord(record, message)) return std::nullopt;
  return sealer_.Decrypt(key, message);
}

std::optional<std::string> PrivateRecords::Get(const Digest& key) {
  const Record record = IsSafe() ? store_.Get(key) : nullptr;
  if (record == nullptr) return std::nullopt;
  store_.Touch(key);
  return ContentIn(key, *record);
}

absl::Status PrivateRecords::Update(const Digest& key, const Change& change) {
  constexpr int kMostRounds = 4;
  if (!IsSafe()) return absl::OkStatus();
  return store_.Update(
      key, kMostRounds, [&](const std::string& held) -> std::optional<std::string> {
        const std::optional<std::string> content = change(ContentIn(key, held));
        const auto message = content ? sealer_.Encrypt(key, *content) : std::nullopt;
        if (!message) return std::nullopt;
        return ToRecord(*message);
      });
}

}  // namespace cubind
