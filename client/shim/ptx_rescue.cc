#include "client/shim/ptx_rescue.h"

#include <cstdio>
#include <utility>

#include "client/shim/ptx_check.h"
#include "client/shim/recompile.h"
#include "client/shim/table_lock.h"
#include "client/shim/tally.h"

namespace cubind::shim {

void PtxRescue::Remember(std::string_view ptx, const Job& job) {
  constexpr size_t kBudget = size_t{256} << 20;
  if (ptx.empty() || Find(ptx) != nullptr) return;
  size_t bytes = ptx.size() + job.request.source.size();
  for (const Header& header : job.request.headers) bytes += header.content.size();
  const auto origin = std::make_shared<const Origin>(Origin{std::string(ptx), job, bytes});

  const auto lock = LockTables();
  if (!origins_.emplace(origin->ptx, origin).second) return;
  oldest_first_.push_back(origin);
  bytes_ += bytes;
  while (bytes_ > kBudget && oldest_first_.size() > 1) {
    bytes_ -= oldest_first_.front()->bytes;
    origins_.erase(oldest_first_.front()->ptx);
    oldest_first_.pop_front();
  }
}

int PtxRescue::Load(std::string_view image, Use use, const Loader& load) {
  const std::shared_ptr<const Origin> origin = Find(image);
  // This is checked before loading, since cuLibraryLoadData reports a refusal only when a kernel is
  // first used.
  const std::string arch = origin == nullptr ? "" : ArchToRescue(origin->ptx);
  if (arch.empty()) return load(nullptr);

  // The driver's linker refuses SASS from a newer toolkit too, with error 209.
  Expected<std::string> substitute = use == Use::kLink
                                         ? Expected<std::string>(WithDriversVersion(origin->ptx))
                                         : RecompileAsSass(origin->job, arch);
  if (substitute && substitute->empty()) return load(nullptr);
  const int result = substitute ? load(Keep(std::move(*substitute))) : -1;
  if (result == 0) {
    Tally({.kind = TallyEvent::Kind::kRescued});
    return 0;
  }
  const std::string cause = substitute ? "the driver refused that too, with error " +
                                             std::to_string(result) + "; install a newer driver"
                                       : substitute.error().message;
  std::fprintf(stderr, "cubind: cannot replace PTX that is too new for the driver with %s: %s\n",
               use == Use::kLink ? "an older version" : arch.c_str(), cause.c_str());
  return load(nullptr);
}

std::shared_ptr<const PtxRescue::Origin> PtxRescue::Find(std::string_view ptx) {
  const auto lock = LockTables();
  const auto found = origins_.find(ptx);
  return found == origins_.end() ? nullptr : found->second;
}

const std::string* PtxRescue::Keep(std::string image) {
  const auto lock = LockTables();
  return &*kept_.insert(std::move(image)).first;
}

}  // namespace cubind::shim
