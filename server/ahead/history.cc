#include "server/ahead/history.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "server/ahead/signature.h"

namespace cubind {
namespace {

constexpr int kMostSequences = 256;
constexpr int kMostItemsInSequence = 4096;
constexpr int kMostItemsInAll = 16'384;

Digest SequencesKey() { return Digest::Of("cubind sequences 1"); }

v1::Sequences SequencesIn(const std::optional<std::string>& record) {
  v1::Sequences sequences;
  if (record && !sequences.ParseFromString(*record)) sequences.Clear();
  return sequences;
}

// Counts the items of other sequences that one sequence has too.
class Overlap {
 public:
  explicit Overlap(const v1::Sequence& sequence) {
    for (const SequenceItem& item : sequence.steps()) signatures_.insert(item.signature());
  }
  ptrdiff_t With(const v1::Sequence& other) const {
    return std::ranges::count_if(
        other.steps(), [&](const auto& item) { return signatures_.contains(item.signature()); });
  }

 private:
  absl::flat_hash_set<absl::string_view> signatures_;
};

// As History::Save describes.
std::string WithSequence(const std::optional<std::string>& record, const v1::Sequence& sequence) {
  const v1::Sequences earlier = SequencesIn(record);
  const Overlap overlap(sequence);
  std::vector<const v1::Sequence*> kept = {&sequence};
  for (const v1::Sequence& other : earlier.sequences()) {
    const ptrdiff_t shared = overlap.With(other);
    if (shared == other.steps_size()) continue;
    if (shared == sequence.steps_size() && kept.front() == &sequence) {
      kept.front() = &other;
    } else {
      kept.push_back(&other);
    }
  }
  v1::Sequences merged;
  int items = 0;
  for (const v1::Sequence* next : kept) {
    if ((items += next->steps_size()) > kMostItemsInAll ||
        merged.sequences_size() == kMostSequences)
      break;
    *merged.add_sequences() = *next;
  }
  return merged.SerializeAsString();
}

Digest RequestKeyOf(const SequenceItem& item) {
  return Digest::FromBytes(item.request_key()).value_or(Digest());
}

}  // namespace

Digest History::PlaceOf(const Digest& key) const {
  const std::string& guest = tenant_.guest;
  return guest.empty() ? key : Digest::Of(absl::StrCat("guest ", guest, key.view()));
}

Digest History::SharedPlaceOf(const Digest& key) const {
  return KeyWriter("cubind shared sequences 1")
      .Add("tenant", tenant_.PrivateName())
      .Add("key", key.view())
      .Finish();
}

std::optional<std::string> History::GetOwn(const Digest& key) const {
  const Record record = store_.Get(PlaceOf(key));
  return record == nullptr ? std::nullopt : std::optional(*record);
}

v1::Sequences History::Load() const {
  v1::Sequences sequences = SequencesIn(GetOwn(SequencesKey()));
  sequences.MergeFrom(SequencesIn(shared_.GetPrivate(SharedPlaceOf(SequencesKey()))));
  return sequences;
}

void History::Save(const v1::Sequence& sequence) {
  store_.Put(PlaceOf(SequencesKey()),
             std::make_shared<const std::string>(WithSequence(GetOwn(SequencesKey()), sequence)));
}

void History::Share(const v1::Sequence& sequence, bool is_news) {
  if (!shared_.MayHoldPrivate()) return;
  const Digest index = SharedPlaceOf(SequencesKey());
  if (!is_news) {
    const Overlap overlap(sequence);
    const v1::Sequences known = SequencesIn(shared_.GetPrivate(index));
    for (const v1::Sequence& other : known.sequences()) {
      if (overlap.With(other) == sequence.steps_size()) return;
    }
  }
  for (const SequenceItem& item : sequence.steps()) {
    const Digest key = RequestKeyOf(item);
    if (const std::optional<std::string> request = GetOwn(key)) {
      shared_.UpdatePrivate(SharedPlaceOf(key), request->size(),
                            [request](const auto& held) { return held ? std::nullopt : request; });
    }
  }
  shared_.UpdatePrivate(index, sequence.SpaceUsedLong(), [sequence](const auto& held) {
    std::optional<std::string> merged = WithSequence(held, sequence);
    return merged == held ? std::nullopt : merged;
  });
}

std::optional<v1::Request> History::LoadRequest(const SequenceItem& item) const {
  const Digest key = RequestKeyOf(item);
  std::optional<std::string> record = GetOwn(key);
  if (!record && (record = shared_.GetPrivate(SharedPlaceOf(key))))
    store_.Put(PlaceOf(key), std::make_shared<const std::string>(*record));
  v1::Request request;
  if (!record || !request.ParseFromString(*record)) return std::nullopt;
  return request;
}

void History::SaveRequest(const Digest& key, const v1::Request& request) {
  const Digest place = PlaceOf(key);
  if (store_.Get(place) != nullptr) return store_.Touch(place);
  store_.Put(place, std::make_shared<const std::string>(request.SerializeAsString()));
}

std::string SequenceRecorder::Add(const v1::Request& request) {
  const Digest signature = SignatureOf(request);
  const Digest variant = VariantOf(request, signature);
  if (const auto known = position_of_variant_.find(variant); known != position_of_variant_.end()) {
    return sequence_.steps(known->second).signature();
  }
  const int position = sequence_.steps_size();
  if (position == kMostItemsInSequence) return "";
  SequenceItem& item = *sequence_.add_steps();
  item.set_signature(
      Digest::Of(absl::StrCat(signature.view(), variant_counts_[signature]++)).bytes());
  item.set_request_key(variant.bytes());
  position_of_variant_[variant] = position_of_signature_[item.signature()] = position;
  changed_ = position > 0;
  is_unshared_ = true;
  if (position == 0) {
    first_.emplace(variant, request);
  } else {
    if (first_) history_.SaveRequest(first_->first, first_->second);
    first_.reset();
    history_.SaveRequest(variant, request);
  }
  return item.signature();
}

void SequenceRecorder::SetCost(const std::string& signature, uint64_t compile_micros) {
  const auto found = position_of_signature_.find(signature);
  if (found == position_of_signature_.end()) return;
  SequenceItem& item = *sequence_.mutable_steps(found->second);
  if (item.compile_micros() >= compile_micros) return;
  item.set_compile_micros(compile_micros);
  changed_ = sequence_.steps_size() > 1;
}

void SequenceRecorder::Save() {
  if (std::exchange(changed_, false)) history_.Save(sequence_);
}

void SequenceRecorder::Share() {
  if (sequence_.steps_size() > 1 && std::exchange(is_unshared_, false))
    history_.Share(sequence_, std::exchange(is_news_, false));
}

}  // namespace cubind
