#include "common/base/digest.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

// OpenSSL 3 prefers its EVP interface, but EVP loads configuration and providers on first use. That
// costs every command milliseconds, and changes OpenSSL's global state in the host program.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace cubind {

Digest Digest::Of(absl::string_view data) { return Hasher().Add(data).Finish(); }

std::optional<Digest> Digest::FromBytes(absl::string_view bytes) {
  if (bytes.size() != kSize) return std::nullopt;
  Digest digest;
  std::copy(bytes.begin(), bytes.end(), digest.bytes_.begin());
  return digest;
}

std::optional<Digest> Digest::FromHex(absl::string_view hex) {
  if (hex.size() != 2 * kSize || !std::all_of(hex.begin(), hex.end(), absl::ascii_isxdigit)) {
    return std::nullopt;
  }
  return FromBytes(absl::HexStringToBytes(hex));
}

std::string Digest::Hex() const { return absl::BytesToHexString(view()); }

Hasher::Hasher() { SHA256_Init(&context_); }

Hasher& Hasher::Add(absl::string_view data) {
  SHA256_Update(&context_, data.data(), data.size());
  return *this;
}

Digest Hasher::Finish() {
  Digest digest;
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.bytes_.data()), &context_);
  return digest;
}

}  // namespace cubind
