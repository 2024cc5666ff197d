#pragma once

#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "common/plan/key.h"
#include "cubind/v1/request.pb.h"
#include "cubind/v1/sequences.pb.h"
#include "server/store/remote/shared_caches.h"
#include "server/store/store.h"

namespace cubind {

// One request of a remembered sequence.
using SequenceItem = v1::Sequence::Step;

// The remembered sequences of one tenant, or of one of its guests. Nothing is kept in memory, so
// that daemons can share the store.
class History {
 public:
  History(Store& store, SharedCaches& shared, Tenant tenant)
      : store_(store), shared_(shared), tenant_(std::move(tenant)) {}

  // This daemon's own, and then those of the shared caches.
  v1::Sequences Load() const;
  // Puts `sequence` first. Of two sequences, one of which contains all of the other, only the
  // longer is kept. The least recently used are dropped to stay within the limits.
  void Save(const v1::Sequence& sequence);
  // Saves it in the shared caches too, with its requests. Unless `is_news`, it does so only if they
  // have no sequence that contains it.
  void Share(const v1::Sequence& sequence, bool is_news);

  std::optional<v1::Request> LoadRequest(const SequenceItem& item) const;
  void SaveRequest(const Digest& key, const v1::Request& request);

 private:
  // Where the store has the record of `key`.
  Digest PlaceOf(const Digest& key) const;
  Digest SharedPlaceOf(const Digest& key) const;
  std::optional<std::string> GetOwn(const Digest& key) const;

  Store& store_;
  SharedCaches& shared_;
  Tenant tenant_;
};

// Records the sequence of one job.
class SequenceRecorder {
 public:
  explicit SequenceRecorder(History history) : history_(std::move(history)) {}

  // Adds the request, unless the job has made it before. Returns the signature of its item, which
  // differs between a job's variants of one request, such as one source for two archs.
  std::string Add(const v1::Request& request);
  void SetCost(const std::string& signature, uint64_t compile_micros);
  // Says that the job has needed a compile, so that its requests may differ from those shared.
  void NoteCompile() { is_news_ = is_unshared_ = true; }
  // Each does nothing if nothing has changed since it last ran, or if there is only one item.
  void Save();
  void Share();

 private:
  History history_;
  v1::Sequence sequence_;
  absl::flat_hash_map<Digest, int> position_of_variant_;
  absl::flat_hash_map<std::string, int> position_of_signature_;
  absl::flat_hash_map<Digest, int> variant_counts_;
  // Held back, with its key, until there is a second request.
  std::optional<std::pair<Digest, v1::Request>> first_;
  bool changed_ = false;
  bool is_unshared_ = false;
  bool is_news_ = false;
};

}  // namespace cubind
