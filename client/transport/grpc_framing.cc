#include "client/transport/grpc_framing.h"

#include <arpa/inet.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "absl/strings/numbers.h"
#include "common/base/text.h"

namespace cubind {
namespace {

// A byte that says whether the message is compressed, then its length, high byte first.
constexpr size_t kPrefixSize = 5;

}  // namespace

absl::Status AppendGrpcMessage(const google::protobuf::MessageLite& message, std::string& bytes) {
  const size_t size = message.ByteSizeLong();
  if (size > INT_MAX) {
    return LimitExceeded("a message of ", HumanBytes(size),
                         " is over gRPC's limit of 2 GiB; send less in one request");
  }
  const size_t start = bytes.size();
  bytes.resize(start + kPrefixSize + size);
  const uint32_t length = htonl(size);
  std::memcpy(&bytes[start + 1], &length, sizeof length);
  (void)message.SerializeWithCachedSizesToArray(
      reinterpret_cast<uint8_t*>(&bytes[start + kPrefixSize]));
  return absl::OkStatus();
}

absl::StatusOr<bool> GrpcMessageReader::Next(google::protobuf::MessageLite& message) {
  if (buffer_.size() - used_ < kPrefixSize) return false;
  uint32_t length = 0;
  std::memcpy(&length, &buffer_[used_ + 1], sizeof length);
  length = ntohl(length);
  if (buffer_[used_] != 0 || length > INT_MAX) {
    return Unavailable("it sent something that is not a plain gRPC message");
  }
  const size_t end = used_ + kPrefixSize + length;
  if (buffer_.size() < end) {
    buffer_.erase(0, std::exchange(used_, 0));
    // The stated length is not trusted with more memory than this before the bytes arrive.
    buffer_.reserve(kPrefixSize + std::min(length, uint32_t{4} << 20));
    return false;
  }
  if (!message.ParseFromArray(&buffer_[used_ + kPrefixSize], static_cast<int>(length))) {
    return Unavailable("it sent a message that cannot be read");
  }
  used_ = end;
  if (used_ == buffer_.size()) {
    ClearBuffer(buffer_);
    used_ = 0;
  }
  return true;
}

void GrpcOutcome::AddHeader(absl::string_view name, absl::string_view value) {
  if (name == ":status") {
    http_status_ = std::string(value);
  } else if (name == "grpc-message") {
    message_ = PercentDecoded(value);
  } else if (name == "grpc-status") {
    constexpr auto kLast = static_cast<unsigned>(absl::StatusCode::kUnauthenticated);
    unsigned code = 0;
    code_ = absl::SimpleAtoi(value, &code) && code <= kLast ? static_cast<absl::StatusCode>(code)
                                                            : absl::StatusCode::kUnknown;
  }
}

std::optional<absl::Status> GrpcOutcome::status() const {
  if (!code_) return std::nullopt;
  return absl::Status(*code_, message_);
}

// The table is in doc/http-grpc-status-mapping.md of the gRPC repository.
std::optional<absl::StatusCode> GrpcOutcome::code() const {
  int http = 0;
  if (code_ || !absl::SimpleAtoi(http_status_, &http) || http <= 200) return code_;
  switch (http) {
    case 400:
      return absl::StatusCode::kInternal;
    case 401:
      return absl::StatusCode::kUnauthenticated;
    case 403:
      return absl::StatusCode::kPermissionDenied;
    case 404:
      return absl::StatusCode::kUnimplemented;
    case 429:
    case 502:
    case 503:
    case 504:
      return absl::StatusCode::kUnavailable;
    default:
      return absl::StatusCode::kUnknown;
  }
}

std::string GrpcOutcome::Describe() const {
  if (!code_) return absl::StrCat("HTTP status ", http_status_);
  return absl::StrCat("gRPC status ", absl::StatusCodeToString(*code_),
                      message_.empty() ? "" : " " + Quoted(message_));
}

void ClearBuffer(std::string& buffer) {
  constexpr size_t kLargestKept = 1 << 20;
  buffer.clear();
  if (buffer.capacity() > kLargestKept) buffer.shrink_to_fit();
}

}  // namespace cubind
