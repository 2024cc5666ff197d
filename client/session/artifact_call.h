#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "client/session/session.h"
#include "cubind/v1/artifact.pb.h"

namespace cubind {

// One client's fetches and uploads under one key. A turn that it gets lasts until it stores the
// Artifact, or is destroyed, or its process ends. A large file travels in pieces, so that no copy
// of the whole file is made. Not thread-safe.
class ArtifactCall {
 public:
  // Each suffix, with the content of its file.
  using Files = std::vector<std::pair<std::string, absl::string_view>>;

  ArtifactCall(Session& session, v1::ArtifactKey key) : session_(session), key_(std::move(key)) {}

  // Chooses the variant that the methods below are about. That gives up the turn for another.
  void SetVariant(const std::string& variant);

  absl::StatusOr<std::vector<std::string>> Variants();

  // If `waits`, the reply may be a Turn, or a Waiting, after which this must be called again.
  absl::Status Fetch(bool waits);
  // The daemon's latest answer.
  const v1::ArtifactReply& reply() const { return reply_; }

  // After a Found: the length of all its files, and those files, copied into a `buffer` of that
  // length. Fails as not_found if a piece is lost, and otherwise if the files are of no use here.
  uint64_t FoundBytes() const;
  absl::StatusOr<Files> Read(char* buffer);

  // Whether the files keep the rules of artifact.proto. It asks no daemon.
  absl::Status Check(const Files& files) const;
  // The files must have passed Check. `key_parts` are as in ArtifactRequest.
  absl::Status Store(const Files& files, const std::map<std::string, std::string>& key_parts);

 private:
  absl::StatusOr<v1::ArtifactReply> Ask(v1::ArtifactRequest& request, bool on_held = false);
  v1::ArtifactKey KeyOfPiece(const std::string& digest) const;
  absl::Status ReadPiece(const std::string& digest, char* into, size_t size);

  Session& session_;
  v1::ArtifactKey key_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  v1::ArtifactReply reply_;
  // The call that has the turn or waits for it, if any, and how long its daemon may be silent.
  std::unique_ptr<GrpcCall> held_;
  std::chrono::milliseconds silence_limit_{0};
};

}  // namespace cubind
