#include "engines/nvrtc/shortcuts/staging.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "common/plan/key.h"
#include "engines/nvrtc/plan/engine.h"

namespace cubind {
namespace {

// Every name that staging or the worker adds contains this, so Finish can find one that leaked.
constexpr char kTrace[] = "cubind_prefix";
// Bytes reserved for the worker's own lines after a stage, and a `#line` directive before it.
constexpr size_t kRoomForPause = 512;

std::string ExpressionMacro(size_t position) {
  return absl::StrFormat("%s_name_%05d", kTrace, position);
}

}  // namespace

std::optional<Staging> Staging::Of(const internal::Job& job) {
  constexpr size_t kLargestSource = size_t{1} << 20;
  constexpr int kMostExpressions = 1024;
  Staging staging(job);
  // Staging needs the leading `#line`, which -lineinfo and -G omit to describe the real file.
  absl::string_view source = job.inputs(0).content();
  if (!job.real_directory().empty() || !absl::ConsumePrefix(&source, "#line 1 ") ||
      source.size() > kLargestSource || absl::StrContains(source, kTrace) ||
      job.name_expressions_size() > kMostExpressions ||
      !std::all_of(job.name_expressions().begin(), job.name_expressions().end(), FitsInMacro)) {
    return std::nullopt;
  }
  staging.file_name_ = source.substr(0, source.find('\n'));
  staging.source_ = source.substr(staging.file_name_.size() + 1);
  staging.cuts_ = FindCuts(staging.source_);
  for (Cut& cut : staging.cuts_) {
    if (cut.named) cut.digest = Hasher().Add(cut.digest.view()).Add(staging.file_name_).Finish();
  }
  staging.defines_ = MovableDefines(job);
  std::vector<std::string>& expressions = staging.expressions_;
  expressions.assign(job.name_expressions().begin(), job.name_expressions().end());
  std::sort(expressions.begin(), expressions.end());
  expressions.erase(std::unique(expressions.begin(), expressions.end()), expressions.end());

  staging.last_head_size_ = staging.LastHead(0, ~DefineSet{0}).size();
  KeyWriter family("family");
  engines::nvrtc::GetEngine().WriteKey(staging.Start(~DefineSet{0}).job(), family);
  staging.family_ = family.Finish();
  return staging;
}

absl::string_view Staging::Text(size_t from_cut, size_t to_cut) const {
  return source_.substr(cuts_[from_cut].offset, cuts_[to_cut].offset - cuts_[from_cut].offset);
}

std::string Staging::LineDirective(size_t cut, bool named) const {
  const std::string name = named ? std::string(file_name_) : absl::StrCat("\"", kTrace, "\"");
  return absl::StrCat("#line ", cuts_[cut].line, " ", name, "\n");
}

size_t Staging::RoomNeeded(size_t from_cut) const {
  return last_head_size_ + source_.size() - cuts_[from_cut].offset + 4 * kRoomForPause;
}

size_t Staging::RoomTaken(const internal::ToWorker& stage) {
  return stage.resume().text().size() + kRoomForPause;
}

size_t Staging::Room() const {
  // Later requests may be longer. The compiler skips unused room at about 4 µs for each KiB.
  return (size_t{16} << 10) + 3 * RoomNeeded(0);
}

internal::ToWorker Staging::Start(DefineSet late) const {
  internal::ToWorker start;
  internal::Job& job = *start.mutable_job();
  job.add_inputs()->set_name(job_->inputs(0).name());
  job.set_clean_files(job_->clean_files());
  for (const v1::Header& header : HeadersOf(*job_)) *job.add_inputs() = header;
  *job.mutable_arguments() = job_->arguments();
  for (size_t i = defines_.size(); i-- > 0;) {
    if (HasDefine(late, i)) job.mutable_arguments()->DeleteSubrange(defines_[i].option, 1);
  }
  for (size_t i = 0; i < expressions_.size(); ++i) job.add_name_expressions(ExpressionMacro(i));
  job.set_room(Room());
  return start;
}

internal::ToWorker Staging::Stage(size_t from_cut, size_t to_cut) const {
  internal::ToWorker stage;
  stage.mutable_resume()->set_text(
      absl::StrCat(LineDirective(from_cut, cuts_[to_cut].named), Text(from_cut, to_cut)));
  return stage;
}

std::string Staging::LastHead(size_t from_cut, DefineSet late) const {
  // The file is named kTrace here, so that Finish notices any message about these macros.
  std::string text = LineDirective(from_cut, /*named=*/false);
  for (size_t i = 0; i < defines_.size(); ++i) {
    if (!HasDefine(late, i)) continue;
    absl::StrAppend(&text, "#define ", defines_[i].name, " ", defines_[i].value, "\n");
  }
  for (size_t i = 0; i < expressions_.size(); ++i) {
    absl::StrAppend(&text, "#define ", ExpressionMacro(i), " ", expressions_[i], "\n");
  }
  return text + LineDirective(from_cut, /*named=*/true);
}

internal::ToWorker Staging::Last(size_t from_cut, DefineSet late) const {
  internal::ToWorker last;
  last.mutable_resume()->set_text(
      absl::StrCat(LastHead(from_cut, late), source_.substr(cuts_[from_cut].offset)));
  last.mutable_resume()->set_last(true);
  return last;
}

bool Staging::Finish(internal::JobResult& result) const {
  v1::Entry& entry = *result.mutable_entry();
  const auto traced = [](const std::string& text) { return absl::StrContains(text, kTrace); };
  if (result.paused_bytes() != 0 || traced(entry.log()) || traced(entry.ptx()) ||
      std::any_of(result.paths().begin(), result.paths().end(), traced)) {
    return false;
  }
  if (entry.failed()) return expressions_.empty();
  if (static_cast<size_t>(entry.lowered_names_size()) != expressions_.size()) return false;
  const std::vector<std::string> sorted(entry.lowered_names().begin(), entry.lowered_names().end());
  entry.clear_lowered_names();
  for (const std::string& expression : job_->name_expressions()) {
    const auto found = std::lower_bound(expressions_.begin(), expressions_.end(), expression);
    entry.add_lowered_names(sorted[found - expressions_.begin()]);
  }
  return true;
}

}  // namespace cubind
