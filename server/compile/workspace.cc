#include "server/compile/workspace.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"

namespace cubind {

absl::StatusOr<Outcome> Workspace::Obtain(const Plan& plan, const Digest& key, const Call& call) {
  LookupSource files(plan.locations, call.caller, toolkit_files_, limits_.file_bytes);
  absl::flat_hash_set<Digest> mismatched;
  CUBIND_ASSIGN_OR_RETURN(std::optional<Outcome> found, cache_.Find(key, files, mismatched));
  if (found) return *found;
  if (call.request.cache_only()) return NotCached("the result is not in the cache");

  std::vector<FlightPtr> tried;
  Flights::Seat seat = flights_.Board(key, tried);
  while (!seat.leader) {
    CUBIND_ASSIGN_OR_RETURN(found, seat.flight->Join(call, files));
    if (found) return *found;
    tried.push_back(seat.flight);
    seat = flights_.Board(key, tried);
  }
  const absl::Cleanup end = [&] { flights_.End(key, seat.flight); };
  // A Flight may have ended since the first look.
  CUBIND_ASSIGN_OR_RETURN(found, cache_.Find(key, files, mismatched));
  if (!found) {
    CUBIND_ASSIGN_OR_RETURN(found, runner_.Run(plan, key, call, files, *seat.flight));
    const v1::Entry& entry = *found->entry;
    CUBIND_RETURN_IF_ERROR(limits_.CheckImage(std::max(
        {entry.cubin().size(), entry.ptx().size(), entry.ltoir().size(), entry.fatbin().size()})));
    cache_.Keep(key, *found);
  }
  seat.flight->Share(*found);
  return *found;
}

}  // namespace cubind
