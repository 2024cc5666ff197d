#include "server/compile/compiler.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"
#include "common/plan/outputs.h"
#include "common/records/records.h"

namespace cubind {
namespace {

// Runs the Actions from `first` on, side by side. Returns false if one does not compile, and then
// drops those that were not started.
absl::StatusOr<bool> RunActions(std::deque<Action>& actions, size_t first, Workspace& workspace,
                                const Call& call, size_t most_threads) {
  for (size_t i = first; i < actions.size(); ++i) {
    CUBIND_ASSIGN_OR_RETURN(actions[i].key, KeyOf(actions[i].plan, call.tenant));
  }
  std::vector<absl::Status> statuses(actions.size());
  std::atomic<size_t> next = first;
  std::atomic<bool> stop = false;
  const auto work = [&] {
    while (!stop) {
      const size_t i = next++;
      if (i >= actions.size()) return;
      absl::StatusOr<Outcome> outcome = workspace.Obtain(actions[i].plan, actions[i].key, call);
      statuses[i] = outcome.status();
      if (!outcome.ok() || outcome->entry->failed()) stop = true;
      if (!outcome.ok()) continue;
      if (call.request.confirm_stored()) workspace.ConfirmStored(actions[i].key, *outcome);
      actions[i].outcome = *std::move(outcome);
    }
  };
  {
    std::vector<std::jthread> others;
    for (size_t i = 1; i < std::min(most_threads, actions.size() - first); ++i)
      others.emplace_back(work);
    work();
  }
  for (const absl::Status& status : statuses) CUBIND_RETURN_IF_ERROR(status);
  while (stop && actions.back().outcome.entry == nullptr) actions.pop_back();
  return !stop;
}

bool IsForSuccessor(const Build& build) {
  return std::ranges::any_of(build.actions, [](const Action& action) {
    const auto& entry = action.outcome.entry;
    return entry != nullptr && entry->failed() &&
           action.plan.engine->SuccessorMayCompile(action.plan, entry->log());
  });
}

// Actions start in order, so the first that has no outcome is one that missed.
absl::StatusOr<v1::Reply> ExplainedMiss(const absl::Status& miss, const Build& build,
                                        Workspace& workspace, const Call& call) {
  v1::Reply reply;
  *reply.mutable_error() = ToError(miss);
  for (const Action& action : build.actions) {
    if (action.outcome.entry != nullptr) continue;
    CUBIND_ASSIGN_OR_RETURN(*reply.mutable_explanation(),
                            workspace.Explain(action.plan, action.key, call));
    break;
  }
  return reply;
}

// Later Actions' Keys hold the outputs of earlier ones, and so the contents of files on disk.
Digest RequestKey(const Build& build) {
  const v1::Request& request = build.request;
  const TargetList& targets = build.targets;
  if (request.link().empty() && targets.format != v1::FORMAT_FATBIN) {
    return build.actions.front().key;
  }
  KeyWriter key("cubind request 1");
  for (const Action& action : build.actions) {
    if (action.plan.engine->Compiles()) key.Add("compile", action.key.view());
  }
  for (const v1::LinkInput& input : request.link()) {
    key.Add("object", input.object()).Add("library", input.library());
  }
  for (const Selection& selection : targets.selections) key.Add("arch", selection.arch.Name());
  return key.Add("format", NameOf(targets.format)).Finish();
}

void AddReads(const Action& action, Caller& caller, v1::Reply& reply) {
  const Locations& locations = action.plan.locations;
  v1::Reads& reads = *reply.add_reads();
  reads.mutable_mounts()->Add(locations.client_mounts().begin(), locations.client_mounts().end());
  reads.mutable_toolkit_mounts()->Add(locations.toolkit_mounts().begin(),
                                      locations.toolkit_mounts().end());
  reads.mutable_toolkit_files()->Add(action.plan.tool->files.begin(),
                                     action.plan.tool->files.end());
  reads.mutable_lookups()->set_digest(action.outcome.set->digest.bytes());
  if (caller.Holds(action.outcome.set->digest)) return;
  *reads.mutable_lookups()->mutable_set() = action.outcome.set->lookups;
}

// The reply to a Build whose Actions have run.
absl::StatusOr<v1::Reply> MakeReply(const Build& build, Caller& caller) {
  v1::Reply reply;
  CUBIND_RETURN_IF_ERROR(FillReply(build, reply));
  reply.set_key(RequestKey(build).Hex());
  reply.set_toolkit_digest(build.actions.front().plan.tool->digest.Hex());
  if (!build.request.report_reads() && !build.request.client_caches()) return reply;
  for (const Action& action : build.actions) {
    reply.add_entry_keys(EntryKey(action.key, action.outcome.set->digest).bytes());
    if (action.plan.engine->Compiles()) AddReads(action, caller, reply);
  }
  return reply;
}

v1::ToolkitInfo Describe(const Tool& tool) {
  v1::ToolkitInfo info;
  info.set_version(tool.VersionName());
  info.set_digest(tool.digest.Hex());
  info.set_library(EscapeInvalidUtf8(tool.files.front()));
  for (const int number : tool.archs) info.add_archs(Arch{number}.Name());
  for (const std::string& folder : tool.toolkit.include_folders) {
    info.add_include_folders(EscapeInvalidUtf8(folder));
  }
  info.set_host_compiler(EscapeInvalidUtf8(tool.toolkit.host_compiler));
  info.set_can_link(tool.toolkit.can_link);
  info.set_can_pack(tool.toolkit.can_pack);
  return info;
}

}  // namespace

absl::Status Compiler::Start() {
  CUBIND_RETURN_IF_ERROR(services_.shared.Open());
  services_.withdrawals.Open();
  CUBIND_RETURN_IF_ERROR(tenants_.WorkspaceOf(Tenant()).status());
  ScratchFolder::RemoveAbandoned();
  if (!services_.options.toolkits.empty())
    return services_.tools.AddNamed(services_.options.toolkits);
  services_.tools.AddUsualPlaces();
  // No error: a program under `cubin run` brings its own.
  if (services_.tools.Of(*CompilingEngine("")).empty()) {
    spdlog::warn("found no toolkit; set CUDA_HOME, or name one with --toolkit");
  }
  return absl::OkStatus();
}

void Compiler::Tidy() {
  services_.tools.Search();
  for (const ServedEngine& served : services_.tools.engines()) {
    if (served.shortcuts != nullptr) served.shortcuts->Forget(/*all=*/false);
  }
}

v1::Reply Compiler::Compile(const Call& call) {
  absl::StatusOr<v1::Reply> tried = TryCompile(call);
  if (tried.ok()) return *std::move(tried);
  v1::Reply reply;
  *reply.mutable_error() = ToError(tried.status());
  return reply;
}

absl::StatusOr<v1::Reply> Compiler::TryCompile(const Call& call) {
  const v1::Request& request = call.request;
  CUBIND_RETURN_IF_ERROR(services_.options.limits.Check(request));
  CUBIND_ASSIGN_OR_RETURN(const std::string first,
                          CompilingEngine(services_.tools.EngineOf(request)));
  const Engine* refused = nullptr;
  absl::StatusOr<v1::Reply> reply = CompileWith(first, call, refused);
  if (refused == nullptr || !request.engine().empty() || request.verbatim()) return reply;
  const std::optional<std::vector<std::string>> options = refused->OptionsForSuccessor(request);
  if (!options) return reply;

  const std::string next = refused->Successor();
  v1::Request respelled = request;
  respelled.mutable_options()->Assign(options->begin(), options->end());
  absl::StatusOr<v1::Reply> second = CompileWith(next,
                                                 {respelled, call.caller, call.tenant, call.client,
                                                  call.start, call.hooks, call.toolkit_places},
                                                 refused);
  if (!second.ok()) {
    // These mean that the successor has no Tool for the request, or lacks something that it asks
    // for, so the first engine's error is the one to mend.
    const absl::Status& status = second.status();
    return absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
                   absl::IsFailedPrecondition(status)
               ? reply
               : second;
  }
  second->set_engine(next);
  second->add_notes(absl::StrCat(first, " cannot take this source, so ", next,
                                 " compiles it; name that engine to save the first try"));
  // A replay needs the files that made the first engine fail.
  if (reply.ok()) second->mutable_reads()->MergeFrom(reply->reads());
  return second;
}

absl::StatusOr<v1::Reply> Compiler::CompileWith(const std::string& compiling, const Call& call,
                                                const Engine*& refused) {
  const Limits& limits = services_.options.limits;
  CUBIND_ASSIGN_OR_RETURN(Workspace* const workspace, tenants_.WorkspaceOf(call.tenant));
  // One thread more than there are workers, so that hits are not kept waiting by compiles.
  const size_t threads = services_.pool.options().max_workers + 1;

  // A Command names its Tool by digest, and a hit needs no probe of it.
  CUBIND_ASSIGN_OR_RETURN(
      const ToolRegistry::Environment environment,
      services_.tools.Enter(call.toolkit_places, call.request.has_command() ? "" : compiling,
                            [&] { return call.Check(); }));
  Build build{call.request, limits, [&](const std::string& engine) {
                return services_.tools.Of(engine, environment, !call.request.toolkit().empty());
              }};
  for (const ServedEngine& served : services_.tools.engines()) {
    if (served.engine->Compiles() && served.engine->name() != compiling) continue;
    const size_t first = build.actions.size();
    CUBIND_RETURN_IF_ERROR(served.engine->AddActions(build));
    const absl::StatusOr<bool> compiled =
        RunActions(build.actions, first, *workspace, call, threads);
    if (IsForSuccessor(build)) refused = served.engine;
    if (absl::IsNotFound(compiled.status()) && call.request.explain()) {
      return ExplainedMiss(compiled.status(), build, *workspace, call);
    }
    CUBIND_RETURN_IF_ERROR(compiled.status());
    if (!*compiled) break;
  }
  if (build.actions.empty()) return InvalidRequest("no engine of this daemon takes the request");
  return MakeReply(build, call.caller);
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

v1::CapabilitiesReply Compiler::Capabilities(const v1::CapabilitiesRequest& request,
                                             absl::string_view toolkit_places) {
  v1::CapabilitiesReply reply;
  *reply.mutable_limits() = services_.options.limits.ToMessage();
  const absl::StatusOr<std::string> engine = CompilingEngine(request.engine());
  const auto environment = services_.tools.Enter(toolkit_places, "", absl::OkStatus);
  if (!engine.ok() || !environment.ok()) {
    *reply.mutable_error() = ToError(engine.ok() ? environment.status() : engine.status());
    return reply;
  }
  const Tools tools = services_.tools.Of(*engine, *environment, !request.toolkit().empty());
  for (const ToolPtr& tool : tools) *reply.add_toolkits() = Describe(*tool);
  if (request.targets().empty()) return reply;

  v1::Request compile;
  *compile.mutable_targets() = request.targets();
  compile.set_format(request.format());
  compile.set_toolkit(request.toolkit());
  compile.set_drop_unsupported_targets(request.drop_unsupported_targets());
  const absl::StatusOr<TargetList> targets =
      ChooseTargets(compile, {}, tools, services_.options.limits);
  if (targets.ok()) reply.mutable_choices()->Add(targets->choices.begin(), targets->choices.end());
  if (!targets.ok()) *reply.mutable_error() = ToError(targets.status());
  return reply;
}

absl::StatusOr<v1::ToolkitInfo> Compiler::AddToolkit(const v1::AddToolkitRequest& request) {
  CUBIND_ASSIGN_OR_RETURN(const std::string engine, CompilingEngine(request.engine()));
  CUBIND_ASSIGN_OR_RETURN(const ToolPtr tool,
                          services_.tools.Add(request.path(), engine, request.host_compiler()));
  return Describe(*tool);
}

absl::Status Compiler::CountUncached(const v1::UncachedCalls& call, const Tenant& tenant) {
  constexpr double kLongestSeconds = 86400;
  const bool is_known =
      call.engine() == "framework" || CompilingEngine(call.engine()).value_or("") == call.engine();
  const bool is_time = call.seconds() >= 0 && call.seconds() <= kLongestSeconds;
  if (!is_known || !is_time || !v1::UncachedCalls::Reason_IsValid(call.reason())) {
    return InvalidRequest("unknown engine or reason, or an impossible time");
  }
  tenants_.CountersOf(tenant).CountUncached(call);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Compiler::CompilingEngine(const std::string& name) const {
  std::vector<std::string> names;
  for (const ServedEngine& served : services_.tools.engines()) {
    if (!served.engine->Compiles()) continue;
    if (name.empty() || name == served.engine->name()) return served.engine->name();
    names.push_back(served.engine->name());
  }
  return InvalidRequest("there is no engine ", Quoted(name), "; use one of ",
                        absl::StrJoin(names, ", "));
}

}  // namespace cubind
