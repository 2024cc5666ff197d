#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "client/cli/commands.h"
#include "client/cli/compile_flags.h"
#include "client/cli/explanation_text.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "client/cli/warm_flags.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"

namespace cubind {
namespace {

struct ExplainFlags {
  CompileFlags compile;
  CommonFlags common;
  bool recent = false;
  uint64_t count = 10;
};

// Prints each answer as it comes or, with --json, all at the end.
class Answers {
 public:
  explicit Answers(bool json) : json_(json) {}

  void AddMiss(const std::string& place, const v1::Explanation& explanation) {
    if (!json_) return Print(ExplanationText(place, explanation));
    list_.emplace_back(Json{{"place", place}, {"cache", "miss"}})
        .update(ExplanationJson(explanation));
  }

  // Fails if the reply is neither a hit nor a miss.
  absl::Status Add(const std::string& place, const v1::Reply& reply) {
    if (reply.has_explanation()) {
      AddMiss(place, reply.explanation());
      return absl::OkStatus();
    }
    const bool compile_error = reply.error().kind() == v1::ERROR_KIND_COMPILE_ERROR;
    if (reply.has_error() && !compile_error) {
      const absl::Status status = ToStatus(reply.error());
      return {status.code(), absl::StrCat(place, ": ", status.message())};
    }
    list_.push_back({{"place", place}, {"cache", NameOf(reply.cache())}, {"key", reply.key()}});
    if (!json_) {
      Print(absl::StrCat(place, ": ", Painted(Colour::kGreen, "hit"), " (", NameOf(reply.cache()),
                         ")", compile_error ? ", as a compile error\n" : "\n"));
    }
    return absl::OkStatus();
  }

  void Finish() const {
    if (json_) PrintJson({{"requests", list_}});
  }

 private:
  const bool json_;
  Json list_ = Json::array();
};

absl::Status ExplainRecent(const ExplainFlags& flags, Session& session, Answers& answers) {
  v1::RecentMissesRequest request;
  request.set_count(std::min<uint64_t>(flags.count, UINT32_MAX));
  v1::RecentMissesReply reply;
  CUBIND_RETURN_IF_ERROR(
      session.Call("RecentMisses", request, &reply, {.silence_limit = std::chrono::minutes(2)}));
  if (reply.explanations().empty()) PrintNote("nothing has been compiled into this cache");
  for (const v1::Explanation& explanation : reply.explanations()) {
    answers.AddMiss(DescribeCompile(explanation.subject()), explanation);
  }
  return absl::OkStatus();
}

absl::Status ExplainSource(const ExplainFlags& flags, Session& session, Answers& answers) {
  CUBIND_ASSIGN_OR_RETURN(v1::Request request, flags.compile.ToRequest(session));
  request.set_cache_only(true);
  request.set_explain(true);
  request.set_omit_image(true);
  return answers.Add(Printable(flags.compile.file), session.Compile(std::move(request)));
}

// Line 0 means every line.
absl::Status ExplainRecording(const ExplainFlags& flags, const std::string& path, uint64_t line,
                              Session& session, Answers& answers) {
  WarmOptions options{.jobs = 1, .check = true, .explain = true};
  const WarmFlags inputs{.paths = {path},
                         .archs = flags.compile.archs,
                         .toolkit = flags.compile.toolkit,
                         .only_line = line};
  CUBIND_ASSIGN_OR_RETURN(TaskStream tasks, inputs.Open(session, options));
  absl::Status status;
  const auto add = [&](const WarmOutcome& outcome) {
    status.Update(answers.Add(PlaceOf(outcome.task, outcome.arch), outcome.reply));
  };
  const WarmResult result = Warm(session, tasks, options, {.on_outcome = add});
  if (result.stopped) return ToStatus(*result.stopped);
  if (line == 0 || result.counts.requests() > 0) return status;
  return InvalidRequest(Quoted(path), " has no request on line ", line);
}

absl::Status Explain(const ExplainFlags& flags, Answers& answers) {
  const std::string& file = flags.compile.file;
  if (flags.recent == !file.empty()) {
    return InvalidRequest("give a source file, FILE.jsonl:LINE or --recent, and only one of them");
  }
  Session session(flags.common.session);
  if (flags.recent) return ExplainRecent(flags, session, answers);
  if (absl::EndsWithIgnoreCase(file, ".jsonl") || absl::EndsWithIgnoreCase(file, ".json")) {
    return ExplainRecording(flags, file, 0, session, answers);
  }
  const size_t colon = file.rfind(':');
  uint64_t line = 0;
  if (colon == std::string::npos || FileStamp::Of(file) ||
      !absl::SimpleAtoi(file.substr(colon + 1), &line)) {
    return ExplainSource(flags, session, answers);
  }
  if (line == 0) return InvalidRequest("lines are counted from 1");
  return ExplainRecording(flags, file.substr(0, colon), line, session, answers);
}

int RunExplain(const ExplainFlags& flags) {
  Answers answers(flags.common.json);
  if (const absl::Status status = Explain(flags, answers); !status.ok()) {
    return Fail(status, flags.common.json);
  }
  answers.Finish();
  return 0;
}

}  // namespace

CommandSpec ExplainCommand() {
  const auto flags = std::make_shared<ExplainFlags>();
  std::vector<Flag> table = flags->compile.Table();
  table.front() = {"FILE", "", "A source, as for `cubin compile`; a recording; or RECORDING:LINE",
                   &flags->compile.file};
  table.insert(
      table.end(),
      {{"--recent", "", "Explain the latest compiles, whoever asked for them", &flags->recent},
       {"-n,--count", "N", "How many, with --recent (100 at most)", &flags->count},
       flags->common.AllowRead(),
       flags->common.Json()});
  table = flags->common.WithDaemon(std::move(table));
  return {.name = "explain",
          .summary = "Say why a request misses, or why recent ones did. Compiles nothing",
          .example =
              "cubin explain saxpy.cu --arch sm_90 -DBLOCK=256\n"
              "cubin explain run.jsonl:12\n"
              "cubin explain --recent",
          .flags = std::move(table),
          .rest = &flags->compile.options,
          .run = [flags] { return RunExplain(*flags); }};
}

}  // namespace cubind
