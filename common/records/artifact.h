// The rules for an Artifact, and its stored form.
//
// An Artifact is stored as an Entry that made no Lookups, so that shared caches, bundles and
// `cubin cache` handle it as they do a compile's result. The Entry's one output is the serialized
// v1::Artifact. Its Key is hashed in a domain of its own, so no compile request can have that Key.
#pragma once

#include <optional>

#include "common/base/status.h"
#include "cubind/v1/artifact.pb.h"
#include "cubind/v1/stored.pb.h"

namespace cubind {

// Each fails with the rule of artifact.proto that is broken.
absl::Status CheckArtifactKey(const v1::ArtifactKey& key);
absl::Status CheckArtifactSuffix(absl::string_view suffix);
// Also fails unless `artifact` has `key`.
absl::Status CheckArtifact(const v1::Artifact& artifact, const v1::ArtifactKey& key);

void PutArtifact(const v1::Artifact& artifact, v1::Entry& entry);
// Empty unless the Entry holds an Artifact that keeps the rules. Safe on untrusted input.
std::optional<v1::Artifact> ArtifactIn(const v1::Entry& entry);

}  // namespace cubind
