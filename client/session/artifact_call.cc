#include "client/session/artifact_call.h"

#include <algorithm>

#include "client/session/request_tally.h"
#include "common/base/digest.h"
#include "common/cuda/image/formats.h"
#include "common/cuda/image/local_driver.h"
#include "common/records/artifact.h"

namespace cubind {
namespace {

// Another machine may have made the cubin with a substitute for the framework's assembler, which
// suits that machine's driver only. Such a cubin needs a newer driver than the framework's PTX
// does.
absl::Status CheckSubstitutedCubin(const ArtifactCall::Files& files) {
  std::string_view cubin;
  int driver_for_ptx = 0;
  for (const auto& [suffix, data] : files) {
    const std::string_view bytes(data.data(), data.size());
    if (suffix == "cubin") cubin = bytes;
    if (suffix != "ptx") continue;
    const std::string_view head = bytes.substr(0, bytes.find(".address_size"));
    driver_for_ptx = ReadPtx(head).value_or(Code()).oldest_driver;
  }
  const bool substituted = ReadCubin(cubin).value_or(Code()).oldest_driver > driver_for_ptx;
  return substituted ? CheckLocalDriverLoads({cubin.data(), cubin.size()}) : absl::OkStatus();
}

}  // namespace

// The key's own fetches and upload go on the held call, if there is one. They are then not retried,
// because a new call would not have its turn.
absl::StatusOr<v1::ArtifactReply> ArtifactCall::Ask(v1::ArtifactRequest& request, bool on_held) {
  v1::ArtifactReply reply;
  const bool resumes_wait = on_held && held_ != nullptr && !request.has_upload();
  request.set_keep_open(true);
  const auto exchange = [&](std::unique_ptr<GrpcCall>& call, CallDeadline& deadline) {
    silence_limit_ = deadline.silence_limit();
    if (!resumes_wait) CUBIND_RETURN_IF_ERROR(call->Write(request));
    CUBIND_RETURN_IF_ERROR(call->Read(reply, deadline));
    if (reply.has_waiting() || reply.has_turn()) held_ = std::move(call);
    return absl::OkStatus();
  };
  if (std::unique_ptr<GrpcCall> call = on_held ? std::move(held_) : nullptr) {
    CallDeadline deadline(silence_limit_, {}, nullptr);
    CUBIND_RETURN_IF_ERROR(exchange(call, deadline));
  } else {
    // In a pool, all the variants and pieces of a key go to one daemon.
    CUBIND_RETURN_IF_ERROR(session_.Stream("ArtifactStream",
                                           Digest::Of(key_.hash()).Hex().substr(0, 16), exchange,
                                           {.keep_alive = true}));
  }
  if (!reply.entry_key().empty()) NoteUsedEntry(reply.entry_key());
  return reply;
}

void ArtifactCall::SetVariant(const std::string& variant) {
  if (variant != key_.variant()) held_.reset();
  key_.set_variant(variant);
}

absl::StatusOr<std::vector<std::string>> ArtifactCall::Variants() {
  CUBIND_RETURN_IF_ERROR(CheckArtifactKey(key_));
  v1::ArtifactRequest request;
  *request.mutable_list() = key_;
  CUBIND_ASSIGN_OR_RETURN(const v1::ArtifactReply reply, Ask(request));
  return std::vector<std::string>(reply.variants().names().begin(), reply.variants().names().end());
}

absl::Status ArtifactCall::Fetch(bool waits) {
  CUBIND_RETURN_IF_ERROR(CheckArtifactKey(key_));
  if (!reply_.has_waiting()) held_.reset();
  reply_.Clear();
  v1::ArtifactRequest request;
  *(waits ? request.mutable_fetch() : request.mutable_fetch_now()) = key_;
  CUBIND_ASSIGN_OR_RETURN(reply_, Ask(request, /*on_held=*/true));
  // The daemon has checked it too, but may not be one's own.
  return reply_.has_found() ? CheckArtifact(reply_.found().artifact(), key_) : absl::OkStatus();
}

v1::ArtifactKey ArtifactCall::KeyOfPiece(const std::string& digest) const {
  v1::ArtifactKey key = key_;
  key.set_hash(digest);
  key.clear_variant();
  key.set_piece(true);
  return key;
}

absl::Status ArtifactCall::ReadPiece(const std::string& digest, char* into, size_t size) {
  v1::ArtifactRequest request;
  *request.mutable_fetch_now() = KeyOfPiece(digest);
  CUBIND_ASSIGN_OR_RETURN(const v1::ArtifactReply reply, Ask(request));
  for (const v1::ArtifactFile& file : reply.found().artifact().files()) {
    if (file.data().size() != size || Digest::Of(file.data()).Hex() != digest) continue;
    file.data().copy(into, size);
    return absl::OkStatus();
  }
  return NotCached("a piece of a large file is evicted or damaged");
}

uint64_t ArtifactCall::FoundBytes() const {
  uint64_t bytes = 0;
  for (const v1::ArtifactFile& file : reply_.found().artifact().files()) bytes += SizeOf(file);
  return bytes;
}

absl::StatusOr<ArtifactCall::Files> ArtifactCall::Read(char* buffer) {
  Files files;
  for (const v1::ArtifactFile& file : reply_.found().artifact().files()) {
    const absl::string_view data(buffer, SizeOf(file));
    buffer += file.data().copy(buffer, data.size());
    for (const std::string& digest : file.pieces()) {
      const size_t size = std::min<size_t>(kArtifactPieceBytes, data.data() + data.size() - buffer);
      CUBIND_RETURN_IF_ERROR(ReadPiece(digest, buffer, size));
      buffer += size;
    }
    if (!file.pieces().empty())
      CUBIND_RETURN_IF_ERROR(CheckArtifactFile(key_, file.suffix(), data));
    files.emplace_back(file.suffix(), data);
  }
  CUBIND_RETURN_IF_ERROR(CheckSubstitutedCubin(files));
  return files;
}

absl::Status ArtifactCall::Check(const Files& files) const {
  uint64_t bytes = 0;
  for (const auto& [suffix, data] : files) {
    CUBIND_RETURN_IF_ERROR(CheckArtifactSize(bytes += data.size()));
    CUBIND_RETURN_IF_ERROR(CheckArtifactFile(key_, suffix, data));
  }
  return CheckArtifactKey(key_);
}

absl::Status ArtifactCall::Store(const Files& files,
                                 const std::map<std::string, std::string>& key_parts) {
  v1::ArtifactRequest request;
  request.mutable_key_parts()->insert(key_parts.begin(), key_parts.end());
  request.set_compile_micros((std::chrono::steady_clock::now() - began_) /
                             std::chrono::microseconds(1));
  *request.mutable_upload()->mutable_key() = key_;
  uint64_t room = key_.code() == v1::ArtifactKey::CODE_UNMARKED ? UINT64_MAX : kArtifactPieceBytes;
  for (const auto& [suffix, data] : files) {
    v1::ArtifactFile& file = *request.mutable_upload()->add_files();
    file.set_suffix(suffix);
    if (data.size() <= room) {
      room -= data.size();
      file.set_data(data.data(), data.size());
      continue;
    }
    file.set_size(data.size());
    for (size_t start = 0; start < data.size(); start += kArtifactPieceBytes) {
      const absl::string_view bytes = data.substr(start, kArtifactPieceBytes);
      file.add_pieces(Digest::Of(bytes).Hex());
      v1::ArtifactRequest piece;
      *piece.mutable_upload()->mutable_key() = KeyOfPiece(*file.pieces().rbegin());
      v1::ArtifactFile& content = *piece.mutable_upload()->add_files();
      content.set_suffix("piece");
      content.set_data(bytes.data(), bytes.size());
      CUBIND_RETURN_IF_ERROR(Ask(piece).status());
    }
  }
  if (!reply_.has_turn()) held_.reset();
  return Ask(request, /*on_held=*/true).status();
}

}  // namespace cubind
