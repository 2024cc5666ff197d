#include "client/cli/explanation_text.h"

#include <chrono>

#include "absl/strings/ascii.h"
#include "client/cli/report.h"

namespace cubind {
namespace {

std::string WithoutEnumPrefix(absl::string_view name) {
  return absl::AsciiStrToLower(name.substr(name.find('_') + 1));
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
    default:
      return what;
  }
}

std::string DifferenceText(const v1::Difference& difference) {
  std::string text = absl::StrCat("  ", LabelOf(difference), "\n");
  if (!difference.before().empty()) {
    absl::StrAppend(&text, "    ", Painted(Colour::kRed, "- " + Printable(difference.before())),
                    "\n");
  }
  if (!difference.after().empty()) {
    absl::StrAppend(&text, "    ", Painted(Colour::kGreen, "+ " + Printable(difference.after())),
                    "\n");
  }
  return text;
}

}  // namespace

std::string DescribeCompile(const v1::CompileSummary& summary) {
  std::string text = absl::StrCat(
      summary.kernel(), summary.kernel().empty() ? "" : " in ", summary.name(), " (",
      summary.arch(), summary.arch().empty() ? "" : ", ", "NVRTC ", summary.toolkit(), ")");
  if (summary.compiled_at_micros() > 0) {
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    const double age = now.count() - static_cast<double>(summary.compiled_at_micros()) / 1e6;
    absl::StrAppend(&text, ", compiled ", HumanSeconds(std::max(age, 0.0)), " ago");
  }
  return Printable(text);
}

std::string ExplanationText(const std::string& place, const v1::Explanation& explanation) {
  constexpr int kMostShown = 20;
  std::string text = absl::StrCat(place, ": ", Painted(Colour::kYellow, "miss"), "\n  ",
                                  CauseText(explanation), "\n");
  const int shown = std::min(explanation.differences_size(), kMostShown);
  for (int i = 0; i < shown; ++i) text += DifferenceText(explanation.differences(i));
  const uint64_t more =
      uint64_t{explanation.differences_left_out()} + explanation.differences_size() - shown;
  if (more > 0) absl::StrAppend(&text, "  and ", Counted(more, "more difference"), "\n");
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

}  // namespace cubind
