#include "common/records/envelope.h"

#include <zstd.h>

#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace cubind {
namespace {

constexpr absl::string_view kEnvelopeMagic("cubind\0\1", 8);
// Protobuf's own limit.
constexpr uint64_t kLargestRecord = std::numeric_limits<int32_t>::max();
// zstd's shortest block with any content has four bytes.
constexpr uint64_t kGreatestRatio = ZSTD_BLOCKSIZE_MAX / 4;

}  // namespace

std::string Seal(const Digest& key, absl::string_view record) {
  constexpr int kFastLevel = 1;
  std::string frame(ZSTD_compressBound(record.size()), '\0');
  const size_t size =
      ZSTD_compress(frame.data(), frame.size(), record.data(), record.size(), kFastLevel);
  // Compression fails only without memory. The empty frame is then read as a damaged record.
  frame.resize(ZSTD_isError(size) != 0 ? 0 : size);
  return absl::StrCat(kEnvelopeMagic, key.view(), Digest::Of(frame).view(), frame);
}

absl::StatusOr<std::string> Unseal(const Digest& key, absl::string_view envelope) {
  if (!absl::ConsumePrefix(&envelope, kEnvelopeMagic)) {
    return InvalidRequest("it is not a cubind record of format 1");
  }
  if (!absl::ConsumePrefix(&envelope, key.view())) return InvalidRequest("it has another key");
  if (envelope.size() < Digest::kSize) return InvalidRequest("it is cut short");
  const absl::string_view frame = envelope.substr(Digest::kSize);
  if (Digest::Of(frame).view() != envelope.substr(0, Digest::kSize)) {
    return InvalidRequest("its checksum is wrong");
  }
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kLargestRecord || size > kGreatestRatio * frame.size()) {
    return InvalidRequest("it states no usable size");
  }
  std::string record(size, '\0');
  if (ZSTD_decompress(record.data(), record.size(), frame.data(), frame.size()) != size) {
    return InvalidRequest("it does not decompress");
  }
  return record;
}

bool StartsLikeEnvelope(absl::string_view start) {
  return absl::StartsWith(kEnvelopeMagic, start.substr(0, kEnvelopeMagic.size() - 1));
}

}  // namespace cubind
