#include "server/compile/compiler.h"

#include "common/plan/error_kind.h"
#include "engines/nvrtc/plan/nvcc_flags.h"
#include "common/base/text.h"
#include "server/compile/reply.h"

namespace cubind {
namespace {

// Steps start in order, so the first that has no outcome is one that missed.
absl::StatusOr<v1::Reply> ExplainedMiss(const absl::Status& miss, const Build& build,
                                        Workspace& workspace, const Call& call) {
  v1::Reply reply;
  *reply.mutable_error() = ToError(miss);
  for (const Step& step : build.steps()) {
    if (step.outcome.entry != nullptr) continue;
    CUBIND_ASSIGN_OR_RETURN(*reply.mutable_explanation(),
                            workspace.Explain(step.plan, step.key, call));
    break;
  }
  return reply;
}

}  // namespace

v1::Reply Compiler::Compile(const Call& call) {
  absl::StatusOr<v1::Reply> tried = TryCompile(call);
  v1::Reply reply;
  if (tried.ok()) {
    reply = *std::move(tried);
  } else {
    *reply.mutable_error() = ToError(tried.status());
  }
  tenants_.CountersOf(call.tenant).CountReply(reply);
  return reply;
}

absl::StatusOr<v1::Reply> Compiler::TryCompile(const Call& call) {
  const v1::Request& request = call.request;
  CUBIND_RETURN_IF_ERROR(machine_.limits.Check(request));
  CUBIND_ASSIGN_OR_RETURN(const RequestOptions parsed, OptionsOf(request));
  const std::vector<Option>& options = parsed.options;
  const Toolkits toolkits = machine_.toolkits.Current();
  CUBIND_ASSIGN_OR_RETURN(const Lineup lineup,
                          ChooseLineup(request, options, toolkits, machine_.limits));
  if (!request.extra_outputs().empty() &&
      (lineup.format == v1::FORMAT_FATBIN || !request.link().empty())) {
    return InvalidRequest("extra outputs are for one compile, not for a fatbin or a link");
  }
  CUBIND_RETURN_IF_ERROR(machine_.limits.CheckCopies(request, lineup.selections.size()));
  CUBIND_ASSIGN_OR_RETURN(Workspace* const workspace, tenants_.WorkspaceOf(call.tenant));
  // One thread more than there are workers, so that hits are not kept waiting by compiles.
  Build build(call, options, lineup, *workspace, machine_.pool.options().max_workers + 1);
  const absl::Status built = build.Run(tools_, toolkits);
  if (absl::IsNotFound(built) && request.explain()) {
    return ExplainedMiss(built, build, *workspace, call);
  }
  CUBIND_RETURN_IF_ERROR(built);
  absl::StatusOr<v1::Reply> reply = MakeReply(call, lineup, build, machine_.limits);
  if (reply.ok()) reply->mutable_notes()->Add(parsed.notes.begin(), parsed.notes.end());
  return reply;
}

absl::StatusOr<v1::RecentMissesReply> Compiler::RecentMisses(const v1::RecentMissesRequest& request,
                                                             const Tenant& tenant, Caller& caller) {
  const size_t count = request.count() == 0 ? 10 : std::min(request.count(), 100U);
  CUBIND_ASSIGN_OR_RETURN(Workspace* const workspace, tenants_.WorkspaceOf(tenant));
  const Explainer explainer = workspace->ExplainerFor(tenant, [&] { return caller.Check(); });
  CUBIND_ASSIGN_OR_RETURN(const std::vector<v1::Explanation> misses, explainer.Recent(count));
  v1::RecentMissesReply reply;
  reply.mutable_explanations()->Add(misses.begin(), misses.end());
  return reply;
}

v1::CapabilitiesReply Compiler::Capabilities(const v1::CapabilitiesRequest& request) {
  v1::CapabilitiesReply reply;
  const Toolkits toolkits = machine_.toolkits.Current();
  for (const ToolkitPtr& toolkit : toolkits) *reply.add_toolkits() = Describe(*toolkit);
  if (request.targets().empty()) return reply;

  v1::Request compile;
  *compile.mutable_targets() = request.targets();
  compile.set_format(request.format());
  compile.set_toolkit(request.toolkit());
  compile.set_drop_unsupported_targets(request.drop_unsupported_targets());
  const absl::StatusOr<Lineup> lineup = ChooseLineup(compile, {}, toolkits, machine_.limits);
  if (lineup.ok()) reply.mutable_choices()->Add(lineup->choices.begin(), lineup->choices.end());
  if (!lineup.ok()) *reply.mutable_error() = ToError(lineup.status());
  return reply;
}

v1::ToolkitInfo Describe(const Toolkit& toolkit) {
  v1::ToolkitInfo info;
  info.set_version(CudaVersionName(toolkit.version));
  info.set_digest(toolkit.digest.Hex());
  info.set_library(EscapeInvalidUtf8(toolkit.files.nvrtc));
  for (const int number : toolkit.archs) info.add_archs(Arch{number}.Name());
  for (const std::string& folder : toolkit.files.include_folders) {
    info.add_include_folders(EscapeInvalidUtf8(folder));
  }
  info.set_can_link(!toolkit.files.nvjitlink.empty());
  info.set_can_pack(!toolkit.files.packer.empty());
  return info;
}

}  // namespace cubind
