#include "server/store/remote/sealer.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <zstd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/base/source_text.h"
#include "common/base/text.h"
#include "common/records/envelope.h"

namespace cubind {
namespace {

constexpr size_t kChecksumAt = 8 + Digest::kSize;
constexpr size_t kFrameAt = kChecksumAt + Digest::kSize;
constexpr absl::string_view kSignatureHeader("\x51\x2a\x4d\x18\x20\0\0\0", 8);
constexpr size_t kTrailerBytes = kSignatureHeader.size() + Digest::kSize;

// `envelope` has no trailer.
std::string TrailerFor(const std::string& signing_key, absl::string_view envelope) {
  const std::string covered =
      absl::StrCat(envelope.substr(0, kChecksumAt), envelope.substr(kFrameAt));
  std::string mac(Digest::kSize, '\0');
  HMAC(EVP_sha256(), signing_key.data(), static_cast<int>(signing_key.size()),
       reinterpret_cast<const uint8_t*>(covered.data()), covered.size(),
       reinterpret_cast<uint8_t*>(mac.data()), nullptr);
  return absl::StrCat(kSignatureHeader, mac);
}

bool IsSignedBy(const std::string& signing_key, absl::string_view envelope) {
  if (envelope.size() < kFrameAt + kTrailerBytes) return false;
  const size_t end = envelope.size() - kTrailerBytes;
  const std::string expected = TrailerFor(signing_key, envelope.substr(0, end));
  return CRYPTO_memcmp(expected.data(), envelope.data() + end, kTrailerBytes) == 0;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Sealer::ReadKeys(const std::string& path) {
  constexpr size_t kShortestKey = 16;
  constexpr absl::string_view kAdvice = "; make one with `openssl rand -hex 32`";
  CUBIND_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  std::vector<std::string> keys = absl::StrSplit(text, '\n', absl::SkipWhitespace());
  if (keys.empty()) return InvalidRequest(Quoted(path), " holds no key", kAdvice);
  for (std::string& key : keys) {
    absl::StripAsciiWhitespace(&key);
    if (key.size() < kShortestKey) {
      return InvalidRequest(Quoted(path), " holds a key of fewer than ", kShortestKey,
                            " characters", kAdvice);
    }
  }
  return keys;
}

std::string Sealer::Close(const Digest& key, absl::string_view record) const {
  std::string envelope = Seal(key, record);
  if (!signs()) return envelope;
  envelope += TrailerFor(signing_keys_.front(), envelope);
  const Digest checksum = Digest::Of(absl::string_view(envelope).substr(kFrameAt));
  return envelope.replace(kChecksumAt, Digest::kSize, checksum.bytes());
}

absl::StatusOr<std::string> Sealer::Open(const Digest& key, absl::string_view envelope) const {
  if (signs() && std::ranges::none_of(signing_keys_, [&](const std::string& signing_key) {
        return IsSignedBy(signing_key, envelope);
      })) {
    return InvalidRequest("it is not signed with a key of --signing-key-file");
  }
  const absl::string_view frame = envelope.substr(std::min(kFrameAt, envelope.size()));
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > largest_record_ && size < ZSTD_CONTENTSIZE_ERROR) {
    return LimitExceeded("it is larger than --shared-max-size");
  }
  return Unseal(key, envelope);
}

uint64_t Sealer::largest_envelope() const {
  return kFrameAt + ZSTD_compressBound(largest_record_) + kTrailerBytes;
}

}  // namespace cubind
