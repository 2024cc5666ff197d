// Checks and parses incoming messages. Two bytes on the wire can take sixty in memory, so a large
// message is measured against the limits before it is parsed.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "common/plan/limits.h"

namespace cubind {

// A message up to this size is parsed at once, and does not count against --max-pending-size.
inline constexpr size_t kSmallMessageBytes = size_t{256} << 10;

// Fails as limit_exceeded if parsing `bytes` as `type` would pass a limit.
absl::Status MeasureMessage(grpc::ByteBuffer& bytes, const google::protobuf::Descriptor& type,
                            const Limits& limits);

// Empties `bytes`. A Header's `content_text` is moved to its `content`, so the rest of the daemon
// sees one form.
absl::Status ParseMessage(grpc::ByteBuffer& bytes, google::protobuf::Message& message);

}  // namespace cubind
