#include "common/plan/limits.h"

#include "common/text.h"

namespace cubind {
namespace {

absl::Status CheckCount(absl::string_view what, uint64_t count, uint64_t limit, const char* flag) {
  if (count <= limit) return absl::OkStatus();
  return LimitExceeded("the request has ", count, " ", what, ", and the limit is ", limit,
                       "; the daemon's ", flag, " raises it");
}

absl::Status CheckBytes(absl::string_view what, uint64_t bytes, uint64_t limit, const char* flag) {
  if (bytes <= limit) return absl::OkStatus();
  return LimitExceeded(what, " has ", bytes, " bytes, and the limit is ", HumanBytes(limit),
                       "; the daemon's ", flag, " raises it");
}

}  // namespace

const std::string& SourceOf(const v1::Request& request) {
  return request.has_source_text() ? request.source_text() : request.source();
}

absl::Status Limits::Check(const v1::Request& request) const {
  CUBIND_RETURN_IF_ERROR(
      CheckBytes("the source", SourceOf(request).size(), file_bytes, "--max-file-size"));
  CUBIND_RETURN_IF_ERROR(CheckCount("options", request.options_size(), options, "--max-options"));
  CUBIND_RETURN_IF_ERROR(CheckCount("name expressions", request.name_expressions_size(),
                                    name_expressions, "--max-name-expressions"));
  CUBIND_RETURN_IF_ERROR(CheckTargets(request.targets_size()));
  CUBIND_RETURN_IF_ERROR(CheckCount("link inputs", request.link_size(), options, "--max-options"));
  for (const v1::LinkInput& input : request.link()) {
    CUBIND_RETURN_IF_ERROR(CheckFile(input.name(), input.source().size()));
  }
  uint64_t total = 0;
  for (const v1::Header& header : request.headers()) {
    CUBIND_RETURN_IF_ERROR(CheckFile(header.name(), header.content().size()));
    total += header.content().size();
  }
  return CheckHeaders(request.headers_size(), total);
}

absl::Status Limits::CheckFile(absl::string_view name, uint64_t bytes) const {
  if (bytes <= file_bytes) return absl::OkStatus();
  return CheckBytes(Quoted(name), bytes, file_bytes, "--max-file-size");
}

absl::Status Limits::CheckHeaders(uint64_t count, uint64_t bytes) const {
  CUBIND_RETURN_IF_ERROR(CheckCount("headers", count, headers, "--max-headers"));
  return CheckBytes("the text of all headers", bytes, header_bytes, "--max-headers-size");
}

absl::Status Limits::CheckTargets(uint64_t count) const {
  return CheckCount("targets", count, targets, "--max-targets");
}

absl::Status Limits::CheckImage(uint64_t bytes) const {
  return CheckBytes("the image", bytes, image_bytes, "--max-image-size");
}

}  // namespace cubind
