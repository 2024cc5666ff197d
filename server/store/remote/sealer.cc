#include "server/store/remote/sealer.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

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

constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

const uint8_t* BytesOf(absl::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

std::string MacOf(const std::string& signing_key, const std::string& text) {
  std::string mac(Digest::kSize, '\0');
  HMAC(EVP_sha256(), signing_key.data(), static_cast<int>(signing_key.size()), BytesOf(text),
       text.size(), reinterpret_cast<uint8_t*>(mac.data()), nullptr);
  return mac;
}

// `envelope` has no trailer.
std::string TrailerFor(const std::string& signing_key, absl::string_view envelope) {
  const std::string covered =
      absl::StrCat(envelope.substr(0, kChecksumAt), envelope.substr(kFrameAt));
  return absl::StrCat(kSignatureHeader, MacOf(signing_key, covered));
}

// Encrypts or decrypts in place, as stored.proto describes. The last bytes of `text` are the tag.
bool RunCipher(bool encrypts, const std::string& signing_key, const Digest& key,
               const std::string& nonce, std::string& text) {
  if (nonce.size() != kNonceBytes || text.size() < kTagBytes) return false;
  const std::string secret = MacOf(signing_key, absl::StrCat("cubind private 1", key.view()));
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owner(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owner.get();
  auto* bytes = reinterpret_cast<uint8_t*>(text.data());
  const int size = static_cast<int>(text.size() - kTagBytes);
  int written = 0;
  return cipher != nullptr &&
         EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, BytesOf(secret), BytesOf(nonce),
                           encrypts ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher, bytes, &written, bytes, size) == 1 &&
         (encrypts ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, kTagBytes, bytes + size) == 1) &&
         EVP_CipherFinal_ex(cipher, bytes + size, &written) == 1 &&
         (!encrypts ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, kTagBytes, bytes + size) == 1);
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

std::optional<v1::PrivateRecord> Sealer::Encrypt(const Digest& key,
                                                 const std::string& content) const {
  v1::PrivateRecord record;
  record.set_content(content);
  if (!signs()) return record;
  std::string& nonce = *record.mutable_nonce();
  nonce.resize(kNonceBytes);
  record.mutable_content()->append(kTagBytes, '\0');
  if (RAND_bytes(reinterpret_cast<uint8_t*>(nonce.data()), kNonceBytes) != 1 ||
      !RunCipher(/*encrypts=*/true, signing_keys_.front(), key, nonce, *record.mutable_content())) {
    return std::nullopt;
  }
  return record;
}

std::optional<std::string> Sealer::Decrypt(const Digest& key,
                                           const v1::PrivateRecord& record) const {
  if (!signs() && record.nonce().empty()) return record.content();
  for (const std::string& signing_key : signing_keys_) {
    std::string text = record.content();
    if (RunCipher(/*encrypts=*/false, signing_key, key, record.nonce(), text))
      return text.erase(text.size() - kTagBytes);
  }
  return std::nullopt;
}

uint64_t Sealer::largest_envelope() const {
  return kFrameAt + ZSTD_compressBound(largest_record_) + kTrailerBytes;
}

}  // namespace cubind
