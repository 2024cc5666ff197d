// The daemon takes a tenant's word for the digests of its files. A guest shares results and header
// texts with strangers, so its word would let it obtain what was made from their headers.
#pragma once

#include <string>
#include <vector>

#include "server/lookup/caller.h"
#include "server/lookup/file_view.h"

namespace cubind {

// The sizes of the files that guests have sent, and 0 for the Lookup sets of which they have sent
// every file. A key is the guest's name followed by the digest.
using Proofs = LruCache<std::string, uint64_t>;

// Stands between the daemon and a guest, who must send each file once to prove that it has it. The
// daemon hears of no digest that is unproven, and the guest is shown no Lookup set with one.
class GuestCaller final : public Caller {
 public:
  // What the references refer to must outlive this. The files that arrive are added to `texts`. If
  // `guest` is empty, the client is no guest, and every Question goes straight to it.
  GuestCaller(Caller& client, std::string guest, Proofs& proofs, HeaderTexts& texts)
      : client_(client), guest_(std::move(guest)), proofs_(proofs), texts_(texts) {}

  absl::StatusOr<v1::Answer> Ask(const v1::Question& question) override;
  absl::Status Check() override { return client_.Check(); }
  bool Holds(const Digest& set) override { return client_.Holds(set); }

 private:
  bool IsProven(const std::string& digest) { return proofs_.Get(guest_ + digest) != nullptr; }
  void SetProven(const std::string& digest, uint64_t size);

  absl::StatusOr<v1::Answer> AskForLookups(const v1::Question& question);
  absl::StatusOr<v1::Answer> AskForVerdicts(const v1::Question& question);
  // In these, `blank` has only the mounts and the size limit of the Question in hand.
  absl::StatusOr<v1::Answer::Verdict> AskForVerdict(const v1::Question& blank,
                                                    const v1::Candidate& candidate);
  // Whether the guest has every file of `set`.
  absl::StatusOr<bool> ProveSet(const v1::Question& blank, const v1::LookupSet& set);
  // Whether the guest has the content of each of `files` at its path.
  absl::StatusOr<bool> ProveFiles(const v1::Question& blank,
                                  const std::vector<const v1::Lookup*>& files);
  // Fetches the unproven files of an Answer to `question`, and notes those that fit their digests.
  absl::Status FetchUnproven(const v1::Question& question, const v1::Answer& answer);

  Caller& client_;
  const std::string guest_;
  Proofs& proofs_;
  HeaderTexts& texts_;
};

}  // namespace cubind
