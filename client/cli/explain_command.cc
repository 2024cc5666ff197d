#include <chrono>
#include <memory>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "client/cli/commands.h"
#include "client/cli/compile_flags.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "client/cli/warm_flags.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"
#include "cubind/v1/explanation.pb.h"

namespace cubind {
namespace {

// An Explanation, for people and for --json.

std::string WithoutEnumPrefix(absl::string_view name) {
  return absl::AsciiStrToLower(name.substr(name.find('_') + 1));
}

// `scale in k.cu (sm_90, toolkit 13.0), compiled 3 min ago`.
std::string DescribeCompile(const v1::CompileSummary& summary) {
  std::string text =
      absl::StrCat(summary.kernel(), summary.kernel().empty() ? "" : " in ", summary.name());
  const std::string target =
      absl::StrCat(summary.arch(), summary.arch().empty() || summary.toolkit().empty() ? "" : ", ",
                   summary.toolkit().empty() ? "" : "toolkit ", summary.toolkit());
  if (!target.empty()) absl::StrAppend(&text, " (", target, ")");
  if (summary.compiled_at_micros() > 0) {
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    const double age = now.count() - static_cast<double>(summary.compiled_at_micros()) / 1e6;
    absl::StrAppend(&text, ", compiled ", HumanSeconds(std::max(age, 0.0)), " ago");
  }
  return Printable(text);
}

std::string CauseText(const v1::Explanation& explanation) {
  switch (explanation.cause()) {
    case v1::Explanation::CAUSE_CHANGED:
      return absl::StrCat(
          "nearest is ", DescribeCompile(explanation.nearest()),
          explanation.differences().empty()
              ? ". Its list of files is no longer in the cache, so what differs is unknown"
              : "");
    case v1::Explanation::CAUSE_EVICTED:
      return "the same was compiled before, but its entry was evicted, removed or damaged. If this "
             "happens often, raise the daemon's --cache-size";
    case v1::Explanation::CAUSE_FAILED_BEFORE:
      return "the same failed to compile before, and errors are kept only in the daemon's memory";
    case v1::Explanation::CAUSE_WITHDRAWN:
      return "the same was compiled before with prefix reuse, and withdrawn when an audit found "
             "such a result wrong";
    case v1::Explanation::CAUSE_LATER_STEP:
      return "every compile is cached, but not the link or the fatbin that is made from them";
    default:
      return "it is new: nothing like it was compiled into this cache";
  }
}

std::string LabelOf(const v1::Difference& difference) {
  std::string what = Printable(difference.what());
  const std::string line = difference.line() > 0 ? absl::StrCat(" line ", difference.line()) : "";
  switch (difference.kind()) {
    case v1::Difference::KIND_TOOLKIT:
      return "toolkit";
    case v1::Difference::KIND_OPTION:
      return "option";
    case v1::Difference::KIND_NAME_EXPRESSION:
      return "name expression";
    case v1::Difference::KIND_SOURCE:
      return "source" + line;
    case v1::Difference::KIND_HEADER:
      return absl::StrCat("in-memory header ", what, line);
    case v1::Difference::KIND_FILE:
      return "file " + what;
    case v1::Difference::KIND_PART:
      return "in its key: " + what;
    default:
      return what;
  }
}

std::string DifferenceText(const v1::Difference& difference) {
  std::string text = absl::StrCat("  ", LabelOf(difference), "\n");
  for (const auto& [sign, line, colour] : {std::tuple("- ", difference.before(), Colour::kRed),
                                           {"+ ", difference.after(), Colour::kGreen}}) {
    if (!line.empty())
      absl::StrAppend(&text, "    ", Painted(colour, sign + Printable(line)), "\n");
  }
  return text;
}

// Whole lines, the first of which starts with `place`.
std::string ExplanationText(const std::string& place, const v1::Explanation& explanation) {
  constexpr int kMostShown = 20;
  std::string text = absl::StrCat(place, ": ", Painted(Colour::kYellow, "miss"), "\n  ",
                                  CauseText(explanation), "\n");
  const int shown = std::min(explanation.differences_size(), kMostShown);
  for (int i = 0; i < shown; ++i) text += DifferenceText(explanation.differences(i));
  const uint64_t more =
      uint64_t{explanation.differences_left_out()} + explanation.differences_size() - shown;
  if (more > 0) absl::StrAppend(&text, "  and ", Counted(more, "more difference"), "\n");
  for (const auto& [summary, whose] : {std::pair(&explanation.subject(), "it"),
                                       std::pair(&explanation.nearest(), "the nearest")}) {
    if (summary->prefix_reuse_lost().empty()) continue;
    absl::StrAppend(&text, "  ", whose,
                    " lost prefix reuse: ", Printable(summary->prefix_reuse_lost()), "\n");
    break;
  }
  return text;
}

Json ExplanationJson(const v1::Explanation& explanation) {
  Json differences = Json::array();
  for (const v1::Difference& difference : explanation.differences()) {
    differences.emplace_back(MessageJson(difference))["kind"] =
        WithoutEnumPrefix(v1::Difference::Kind_Name(difference.kind()));
  }
  return {{"cause", WithoutEnumPrefix(v1::Explanation::Cause_Name(explanation.cause()))},
          {"subject", MessageJson(explanation.subject())},
          {"nearest", explanation.has_nearest() ? MessageJson(explanation.nearest()) : Json()},
          {"differences", differences},
          {"differences_left_out", explanation.differences_left_out()}};
}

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
  CUBIND_ASSIGN_OR_RETURN(WarmItems items, inputs.Open(session, options));
  absl::Status status;
  const auto add = [&](const WarmOutcome& outcome) {
    status.Update(answers.Add(PlaceOf(outcome.item, outcome.arch), outcome.reply));
  };
  const WarmResult result = Warm(session, items, options, {.on_outcome = add});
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

absl::StatusOr<int> RunExplain(const ExplainFlags& flags) {
  Answers answers(flags.common.json);
  CUBIND_RETURN_IF_ERROR(Explain(flags, answers));
  answers.Finish();
  return 0;
}

}  // namespace

CommandSpec ExplainCommand() {
  const auto flags = std::make_shared<ExplainFlags>();
  std::vector<Flag> table = flags->compile.Table();
  table.front() = {"FILE", "", "A source, as for `cubin compile`; a recording; or RECORDING:LINE",
                   &flags->compile.file};
  table.insert(table.end(),
               {{"--recent", "", "Explain your latest compiles, from any program", &flags->recent},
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
