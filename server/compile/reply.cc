#include "server/compile/reply.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/error_kind.h"
#include "common/text.h"

namespace cubind {
namespace {

const std::string& OutputOf(const v1::Entry& entry, v1::Format format) {
  switch (format) {
    case v1::FORMAT_CUBIN:
      return entry.cubin();
    case v1::FORMAT_PTX:
      return entry.ptx();
    case v1::FORMAT_LTOIR:
      return entry.ltoir();
    default:
      return entry.fatbin();
  }
}

v1::Format FormatMade(const v1::Entry& entry) {
  if (!entry.cubin().empty()) return v1::FORMAT_CUBIN;
  return entry.ltoir().empty() ? v1::FORMAT_PTX : v1::FORMAT_LTOIR;
}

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

v1::Error CompileError(absl::string_view log) {
  constexpr size_t kLongestMessage = 1000;
  absl::string_view cause;
  for (const absl::string_view line : absl::StrSplit(log, '\n', absl::SkipWhitespace())) {
    const bool error = absl::StrContains(line, "error") || absl::StrContains(line, "fatal");
    if (error || cause.empty()) cause = line;
    if (error) break;
  }
  v1::Error error;
  error.set_kind(v1::ERROR_KIND_COMPILE_ERROR);
  error.set_message(
      EscapeInvalidUtf8(absl::StripAsciiWhitespace(cause.substr(0, kLongestMessage))));
  return error;
}

void AddReads(const Step& step, v1::Reply& reply) {
  const Locations& locations = step.plan.locations;
  v1::Reads& reads = *reply.add_reads();
  reads.mutable_mounts()->Add(locations.client_mounts().begin(), locations.client_mounts().end());
  reads.mutable_toolkit_mounts()->Add(locations.toolkit_mounts().begin(),
                                      locations.toolkit_mounts().end());
  reads.mutable_lookups()->set_digest(step.outcome.set->digest.bytes());
  *reads.mutable_lookups()->mutable_set() = step.outcome.set->lookups;
}

}  // namespace

absl::StatusOr<v1::Reply> MakeReply(const v1::Request& request, const Lineup& lineup,
                                    const Build& build, const Limits& limits) {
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
    if (request.report_reads() && step.plan.job.has_compile()) AddReads(step, reply);
  }
  if (build.failed()) {
    *reply.mutable_error() = CompileError(reply.log());
    return reply;
  }

  const v1::Entry& compiled = *first.outcome.entry;
  for (int i = 0; i < std::min(request.name_expressions_size(), compiled.lowered_names_size());
       ++i) {
    (*reply.mutable_lowered_names())[request.name_expressions(i)] = compiled.lowered_names(i);
  }
  const v1::Entry& last = *build.steps().back().outcome.entry;
  reply.set_format(lineup.format == v1::FORMAT_UNSPECIFIED ? FormatMade(last) : lineup.format);
  const std::string& image = OutputOf(last, reply.format());
  if (image.empty()) {
    return InvalidRequest("with these options NVRTC makes no ", NameOf(reply.format()));
  }
  CUBIND_RETURN_IF_ERROR(limits.CheckImage(image.size()));
  if (!request.omit_image()) reply.set_image(image);
  const auto& extras = request.extra_outputs();
  for (const v1::Format format : {v1::FORMAT_CUBIN, v1::FORMAT_PTX, v1::FORMAT_LTOIR}) {
    if (std::find(extras.begin(), extras.end(), format) == extras.end() ||
        OutputOf(compiled, format).empty()) {
      continue;
    }
    v1::Output& output = *reply.add_outputs();
    output.set_format(format);
    output.set_content(OutputOf(compiled, format));
  }
  return reply;
}

}  // namespace cubind
