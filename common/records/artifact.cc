#include "common/records/artifact.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <string>

#include "absl/strings/match.h"
#include "common/base/text.h"
#include "common/cuda/image/formats.h"

namespace cubind {
namespace {

constexpr char kArtifactOutput[] = "cubind.v1.Artifact";
constexpr size_t kLongestKeyField = 1024;
constexpr size_t kLongestSuffix = 32;
constexpr int kMostArtifactFiles = 64;

// A program could load such a file into its own process.
bool IsHostElf(absl::string_view data) {
  if (!absl::StartsWith(data, ELFMAG)) return false;
  Elf64_Ehdr header{};
  std::memcpy(&header, data.data(), std::min(data.size(), sizeof header));
  return header.e_machine != EM_CUDA && header.e_machine != EM_AMDGPU;
}

}  // namespace

absl::Status CheckArtifactKey(const v1::ArtifactKey& key) {
  for (const std::string* field : {&key.kind(), &key.name(), &key.hash()}) {
    if (field->empty() || field->size() > kLongestKeyField || !IsUtf8(*field)) {
      return InvalidRequest("an Artifact's kind, name and hash must each be 1 to ",
                            kLongestKeyField, " bytes of UTF-8");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckArtifactSuffix(absl::string_view suffix) {
  if (suffix.empty() || suffix.size() > kLongestSuffix ||
      !std::ranges::all_of(suffix, IsWordCharacter)) {
    return InvalidRequest("the suffix ", Quoted(suffix.substr(0, 2 * kLongestSuffix)),
                          " is not 1 to ", kLongestSuffix, " letters, digits and underscores");
  }
  if (absl::EqualsIgnoreCase(suffix, "so")) {
    return InvalidRequest("an Artifact may not hold a host library, and one file ends in .so");
  }
  return absl::OkStatus();
}

absl::Status CheckArtifact(const v1::Artifact& artifact, const v1::ArtifactKey& key) {
  CUBIND_RETURN_IF_ERROR(CheckArtifactKey(key));
  const v1::ArtifactKey& own = artifact.key();
  if (own.kind() != key.kind() || own.name() != key.name() || own.hash() != key.hash()) {
    return InvalidRequest("the Artifact's key is not the one that was asked for");
  }
  if (artifact.files().empty() || artifact.files_size() > kMostArtifactFiles) {
    return InvalidRequest("an Artifact must have 1 to ", kMostArtifactFiles, " files, not ",
                          artifact.files_size());
  }
  std::set<absl::string_view> suffixes;
  for (const v1::ArtifactFile& file : artifact.files()) {
    CUBIND_RETURN_IF_ERROR(CheckArtifactSuffix(file.suffix()));
    if (!suffixes.insert(file.suffix()).second) {
      return InvalidRequest("the Artifact has two files that end in .", file.suffix());
    }
    if (IsHostElf(file.data())) {
      return InvalidRequest("an Artifact may not hold a host library, and the .", file.suffix(),
                            " file is an ELF file that is not for a GPU");
    }
    if (file.data().empty() ? file.suffix() == "cubin" : IsCutImage(file.data())) {
      return InvalidRequest("the Artifact's .", file.suffix(),
                            " file lacks its end; a disk may have been full when it was made");
    }
  }
  return absl::OkStatus();
}

void PutArtifact(const v1::Artifact& artifact, v1::Entry& entry) {
  artifact.SerializeToString(&(*entry.mutable_outputs())[kArtifactOutput]);
}

std::optional<v1::Artifact> ArtifactIn(const v1::Entry& entry) {
  const auto output = entry.outputs().find(kArtifactOutput);
  v1::Artifact artifact;
  if (output == entry.outputs().end() || !artifact.ParseFromString(output->second) ||
      !CheckArtifact(artifact, artifact.key()).ok()) {
    return std::nullopt;
  }
  return artifact;
}

}  // namespace cubind
