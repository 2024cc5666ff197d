#include "server/compile/reply.h"

#include <algorithm>

#include "common/plan/error_kind.h"
#include "common/plan/outputs.h"

namespace cubind {
namespace {

// Later Steps' Keys hold the outputs of earlier ones, and so the contents of files on disk.
Digest RequestKey(const v1::Request& request, const Lineup& lineup, const Build& build) {
  if (request.link().empty() && lineup.format != v1::FORMAT_FATBIN) {
    return build.steps().front().key;
  }
  KeyWriter key("cubind request 1");
  for (const Step& step : build.steps()) {
    if (step.plan.job.has_compile()) key.Add("compile", step.key.view());
  }
  for (const v1::LinkInput& input : request.link()) {
    key.Add("object", input.object()).Add("library", input.library());
  }
  for (const Selection& selection : lineup.selections) key.Add("arch", selection.arch.Name());
  return key.Add("format", NameOf(lineup.format)).Finish();
}

// Archs mostly warn alike, and each log is given once.
std::string JoinedLogs(const Build& build) {
  std::string joined;
  absl::flat_hash_set<std::string> seen;
  for (const Step& step : build.steps()) {
    if (step.outcome.entry->log().empty()) continue;
    std::string log = step.plan.locations.RestoreLog(step.outcome.entry->log());
    if (seen.insert(log).second) joined += log;
  }
  return joined;
}

void AddReads(const Step& step, Caller& caller, v1::Reply& reply) {
  const Locations& locations = step.plan.locations;
  v1::Reads& reads = *reply.add_reads();
  reads.mutable_mounts()->Add(locations.client_mounts().begin(), locations.client_mounts().end());
  reads.mutable_toolkit_mounts()->Add(locations.toolkit_mounts().begin(),
                                      locations.toolkit_mounts().end());
  reads.add_toolkit_files(step.plan.toolkit->files.nvrtc);
  reads.add_toolkit_files(step.plan.toolkit->files.builtins);
  reads.mutable_lookups()->set_digest(step.outcome.set->digest.bytes());
  if (caller.Holds(step.outcome.set->digest)) return;
  *reads.mutable_lookups()->mutable_set() = step.outcome.set->lookups;
}

}  // namespace

absl::StatusOr<v1::Reply> MakeReply(const Call& call, const Lineup& lineup, const Build& build,
                                    const Limits& limits) {
  const v1::Request& request = call.request;
  const Step& first = build.steps().front();
  v1::Reply reply;
  reply.set_key(RequestKey(request, lineup, build).Hex());
  reply.set_toolkit(CudaVersionName(first.plan.toolkit->version));
  reply.set_toolkit_digest(first.plan.toolkit->digest.Hex());
  reply.mutable_choices()->Add(lineup.choices.begin(), lineup.choices.end());
  *reply.mutable_effective_options() = first.plan.job.compile().options();
  reply.set_log(JoinedLogs(build));
  for (const Step& step : build.steps()) {
    reply.set_cache(std::max(reply.cache(), step.outcome.tier));
    reply.set_compile_micros(reply.compile_micros() + step.outcome.entry->compile_micros());
    if (!request.report_reads() && !request.client_caches()) continue;
    reply.add_entry_keys(EntryKey(step.key, step.outcome.set->digest).bytes());
    if (step.plan.job.has_compile()) AddReads(step, call.caller, reply);
  }
  if (build.failed()) {
    SetCompileError(reply);
    return reply;
  }

  CUBIND_RETURN_IF_ERROR(SetOutputs(request, lineup, *first.outcome.entry,
                                    *build.steps().back().outcome.entry, limits, reply));
  return reply;
}

}  // namespace cubind
