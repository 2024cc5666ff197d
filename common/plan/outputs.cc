#include "common/plan/outputs.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/plan/error_kind.h"
#include "common/plan/install_hint.h"
#include "common/base/text.h"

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

}  // namespace

void SetCompileError(v1::Reply& reply) {
  constexpr size_t kLongestMessage = 1000;
  absl::string_view cause;
  for (const absl::string_view line : absl::StrSplit(reply.log(), '\n', absl::SkipWhitespace())) {
    const bool error = absl::StrContains(line, "error") || absl::StrContains(line, "fatal");
    if (error || cause.empty()) cause = line;
    if (error) break;
  }
  cause = absl::StripAsciiWhitespace(cause.substr(0, kLongestMessage));
  v1::Error& error = *reply.mutable_error();
  error.set_kind(v1::ERROR_KIND_COMPILE_ERROR);
  error.set_message(EscapeInvalidUtf8(cause) + MissingHeaderHint(cause, reply.toolkit()));
}

absl::Status SetOutputs(const v1::Request& request, const Lineup& lineup, const v1::Entry& compiled,
                        const v1::Entry& last, const Limits& limits, v1::Reply& reply) {
  for (int i = 0; i < std::min(request.name_expressions_size(), compiled.lowered_names_size());
       ++i) {
    (*reply.mutable_lowered_names())[request.name_expressions(i)] = compiled.lowered_names(i);
  }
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
  return absl::OkStatus();
}

}  // namespace cubind
