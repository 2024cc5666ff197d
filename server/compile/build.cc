#include "server/compile/build.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "common/cuda/image/framing.h"
#include "common/base/paths.h"
#include "common/base/text.h"

namespace cubind {
namespace {

// A compile for SASS makes the same arch's PTX on the way.
Selection CompileFor(const Selection& wanted, const Lineup& lineup) {
  for (const Selection& other : lineup.selections) {
    if (!other.arch.ptx && other.toolkit == wanted.toolkit &&
        other.arch.BareName() == wanted.arch.BareName()) {
      return other;
    }
  }
  return wanted;
}

v1::LinkInput ObjectInput(absl::string_view name, const std::string& content) {
  v1::LinkInput input;
  input.set_name(name.empty() ? "program" : std::string(BaseNameOf(name)));
  input.set_object(content);
  return input;
}

v1::LinkInput CompiledInput(absl::string_view name, const v1::Entry& entry) {
  return ObjectInput(name, entry.ltoir().empty() ? entry.cubin() : entry.ltoir());
}

}  // namespace

absl::Status Build::Run(Tools& tools, const Toolkits& toolkits) {
  CUBIND_RETURN_IF_ERROR(PlanCompiles());
  CUBIND_RETURN_IF_ERROR(RunRound());
  const bool lto = FindOption(options_, OptionRole::kLto) != nullptr;
  const bool sass = lineup_.format == v1::FORMAT_CUBIN || lineup_.format == v1::FORMAT_FATBIN;
  if (!failed() && (!call_.request.link().empty() || (lto && sass))) {
    CUBIND_RETURN_IF_ERROR(PlanLinks(tools, toolkits));
    CUBIND_RETURN_IF_ERROR(RunRound());
  }
  if (!failed() && lineup_.format == v1::FORMAT_FATBIN) {
    CUBIND_RETURN_IF_ERROR(PlanPack(tools, toolkits));
    CUBIND_RETURN_IF_ERROR(RunRound());
  }
  return absl::OkStatus();
}

bool Build::failed() const {
  return std::any_of(steps_.begin(), steps_.end(),
                     [](const Step& step) { return step.outcome.entry->failed(); });
}

const Step* Build::AddStep(Plan plan) {
  const Digest key = KeyOf(plan, call_.tenant);
  return &steps_.emplace_back(Step{std::move(plan), key});
}

absl::Status Build::PlanCompiles() {
  const v1::Request& request = call_.request;
  std::vector<Program> programs = {{request.name(), SourceOf(request)}};
  for (const v1::LinkInput& input : request.link()) {
    if (input.input_case() == v1::LinkInput::INPUT_NOT_SET) {
      return InvalidRequest("the link input ", Quoted(input.name()), " has no content");
    }
    if (input.has_object() && (input.object().empty() || IsTruncatedImage(input.object()))) {
      return InvalidRequest("the link input ", Quoted(input.name()),
                            " is truncated; copy or build it again");
    }
    if (input.has_source()) programs.push_back({input.name(), input.source(), /*main=*/false});
  }
  std::vector<Arch> archs;
  for (const Selection& wanted : lineup_.selections) {
    const Selection selection = CompileFor(wanted, lineup_);
    const size_t twin = std::find(archs.begin(), archs.end(), selection.arch) - archs.begin();
    archs.push_back(selection.arch);
    if (twin < pieces_.size()) {
      pieces_.push_back(Piece(pieces_[twin]));
      continue;
    }
    Piece& piece = pieces_.emplace_back();
    for (const Program& program : programs) {
      CUBIND_ASSIGN_OR_RETURN(Plan plan, PlanCompile(request, options_, program, selection));
      piece.push_back(AddStep(std::move(plan)));
    }
  }
  return absl::OkStatus();
}

absl::Status Build::PlanLinks(Tools& tools, const Toolkits& toolkits) {
  for (size_t i = 0; i < pieces_.size(); ++i) {
    auto compiled = pieces_[i].begin();
    std::vector<v1::LinkInput> inputs = {
        CompiledInput(call_.request.name(), *(*compiled++)->outcome.entry)};
    for (const v1::LinkInput& input : call_.request.link()) {
      inputs.push_back(input.has_source()
                           ? CompiledInput(input.name(), *(*compiled++)->outcome.entry)
                       : input.has_object() ? ObjectInput(input.name(), input.object())
                                            : input);
    }
    CUBIND_ASSIGN_OR_RETURN(
        Plan plan, tools.PlanLink(lineup_.selections[i], options_, std::move(inputs), toolkits));
    pieces_[i].push_back(AddStep(std::move(plan)));
  }
  return absl::OkStatus();
}

absl::Status Build::PlanPack(Tools& tools, const Toolkits& toolkits) {
  std::vector<v1::PackJob::Part> parts;
  int newest = 0;
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const Selection& selection = lineup_.selections[i];
    const v1::Entry& entry = *pieces_[i].back()->outcome.entry;
    v1::PackJob::Part& part = parts.emplace_back();
    part.set_format(selection.arch.ptx ? v1::FORMAT_PTX : v1::FORMAT_CUBIN);
    part.set_arch(selection.arch.BareName());
    part.set_content(selection.arch.ptx ? entry.ptx() : entry.cubin());
    if (part.content().empty()) {
      return InvalidRequest("with these options NVRTC makes no code for ", selection.arch.Name());
    }
    newest = std::max(newest, selection.toolkit->version);
  }
  CUBIND_ASSIGN_OR_RETURN(Plan plan, tools.PlanPack(std::move(parts), newest, toolkits));
  AddStep(std::move(plan));
  return absl::OkStatus();
}

absl::Status Build::RunRound() {
  const size_t first = std::exchange(steps_done_, steps_.size());
  std::vector<absl::Status> statuses(steps_.size());
  std::atomic<size_t> next = first;
  std::atomic<bool> stop = false;
  const auto work = [&] {
    while (!stop) {
      const size_t i = next++;
      if (i >= steps_.size()) return;
      absl::StatusOr<Outcome> outcome = workspace_.Obtain(steps_[i].plan, steps_[i].key, call_);
      statuses[i] = outcome.status();
      if (!outcome.ok() || outcome->entry->failed()) stop = true;
      if (outcome.ok()) steps_[i].outcome = *std::move(outcome);
    }
  };
  {
    std::vector<std::jthread> others;
    for (size_t i = 1; i < std::min(threads_, steps_.size() - first); ++i)
      others.emplace_back(work);
    work();
  }
  for (const absl::Status& status : statuses) CUBIND_RETURN_IF_ERROR(status);
  // Steps start in order, so those that a failure spared are the last.
  while (steps_.back().outcome.entry == nullptr) steps_.pop_back();
  return absl::OkStatus();
}

}  // namespace cubind
