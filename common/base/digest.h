#pragma once

#include <openssl/sha.h>

#include <array>
#include <concepts>
#include <cstring>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace cubind {

// A SHA-256 value.
class Digest {
 public:
  static constexpr size_t kSize = SHA256_DIGEST_LENGTH;

  static Digest Of(absl::string_view data);
  // Empty unless the argument has the right length and, for hex, digits.
  static std::optional<Digest> FromBytes(absl::string_view bytes);
  static std::optional<Digest> FromHex(absl::string_view hex);

  absl::string_view view() const { return {bytes_.data(), kSize}; }
  std::string bytes() const { return {bytes_.data(), kSize}; }
  std::string Hex() const;
  // The first bytes, as an integer in this machine's byte order.
  template <std::unsigned_integral Number>
  Number Start() const {
    Number number = 0;
    std::memcpy(&number, bytes_.data(), sizeof number);
    return number;
  }

  friend bool operator==(const Digest&, const Digest&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const Digest& digest) {
    return H::combine(std::move(state), digest.view());
  }

 private:
  friend class Hasher;
  std::array<char, kSize> bytes_{};
};

// SHA-256 of data that arrives in pieces.
class Hasher {
 public:
  Hasher();
  Hasher& Add(absl::string_view data);
  Digest Finish();

 private:
  SHA256_CTX context_{};
};

}  // namespace cubind
