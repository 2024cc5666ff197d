// Envelopes for a shared cache. A signed one has 40 more bytes after the record's zstd frame, under
// the same checksum:
//
//   8 bytes   the header of a skippable zstd frame, 0x184D2A51, of length 32
//   32 bytes  HMAC-SHA-256 of the envelope's first 40 bytes and the record's frame
//
// A reader that ignores signatures can therefore still open a signed envelope.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "cubind/v1/stored.pb.h"

namespace cubind {

// Immutable.
class Sealer {
 public:
  // The first of `signing_keys` signs, and a signature by any is accepted. With none, nothing is
  // signed and no signature is needed.
  Sealer(std::vector<std::string> signing_keys, uint64_t largest_record)
      : signing_keys_(std::move(signing_keys)), largest_record_(largest_record) {}

  // One key on each line.
  static absl::StatusOr<std::vector<std::string>> ReadKeys(const std::string& path);

  std::string Close(const Digest& key, absl::string_view record) const;
  // Checks the signature and the stated size before it decompresses anything.
  absl::StatusOr<std::string> Open(const Digest& key, absl::string_view envelope) const;

  // Without a signing key, the content stays as it is. Each is empty if it fails.
  std::optional<v1::PrivateRecord> Encrypt(const Digest& key, const std::string& content) const;
  std::optional<std::string> Decrypt(const Digest& key, const v1::PrivateRecord& record) const;

  bool signs() const { return !signing_keys_.empty(); }
  uint64_t largest_record() const { return largest_record_; }
  uint64_t largest_envelope() const;

 private:
  std::vector<std::string> signing_keys_;
  uint64_t largest_record_;
};

}  // namespace cubind
